from dayzero.pipelines.lm_scoring.pipeline import create_pipeline

__all__ = ["create_pipeline"]
