"""The Kedro pipelines: nodes that only call the library, with their datasets and hooks."""

# In the order in which they run. Each has a section of the parameters under its name.
PIPELINES = (
    "ingestion",
    "ngram_mining",
    "lm_scoring",
    "collaborative_baselines",
    "reporting",
    "deployment",
)
