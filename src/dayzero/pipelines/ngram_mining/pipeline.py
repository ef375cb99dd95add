from kedro.pipeline import Pipeline

from dayzero.mining.corpus import MiningSettings
from dayzero.pipelines.builders import build_node, build_pipeline, name_parameters
from dayzero.pipelines.ngram_mining.nodes import make_prompts, mine_comments


def create_pipeline() -> Pipeline:
    """Return the `ngram_mining` pipeline."""
    settings = {name: f"params:ngram_mining.{name}" for name in MiningSettings.model_fields}
    return build_pipeline(
        "ngram_mining",
        build_node(
            mine_comments,
            {"raw": "raw_comments", "catalogue": "catalogue", **settings},
            ["patterns", "title_mentions", "co_mentions", "mining_counts"],
        ),
        build_node(
            make_prompts,
            ["patterns", *name_parameters("ngram_mining", "kind", "prompts")],
            "prompts",
        ),
    )
