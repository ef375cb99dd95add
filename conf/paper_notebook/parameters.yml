# Sileo et al. (2022) as their notebook runs it. The runs are in parameters_figures.yml.
ingestion:
  test_share: 0.2
  positive_from: 5
  negative_up_to: 2.5
  min_negatives: 5

lm_scoring:
  shared: {prompt: "{history},{item}", separator: ",", start_token: false}

reporting:
  title: Zero-shot recommendation as language modelling, as the notebook runs it

deployment:
  scorer: null
