from dayzero.pipelines.ngram_mining.pipeline import create_pipeline

__all__ = ["create_pipeline"]
