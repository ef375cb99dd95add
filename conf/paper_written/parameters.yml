# Sileo et al. (2022) as the text describes it. The runs are in parameters_figures.yml.
ingestion:
  test_share: 0.2
  positive_from: 4
  negative_up_to: 2.5
  min_negatives: 4

lm_scoring:
  shared: {prompt: "{history}, {item}"}

reporting:
  title: Zero-shot recommendation as language modelling, as written

deployment:
  scorer: null
