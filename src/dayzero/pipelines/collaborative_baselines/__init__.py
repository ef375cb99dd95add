from dayzero.pipelines.collaborative_baselines.pipeline import create_pipeline

__all__ = ["create_pipeline"]
