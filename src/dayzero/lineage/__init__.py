"""Dataset versions, run records, their history and handoff bundles. Nothing here imports Kedro."""
