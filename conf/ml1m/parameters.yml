# The protocol of the notebook that came with Sileo et al. (2022): 2,716 people are eligible.
ingestion:
  test_share: 0.2
  development_share: 0.1
  positive_from: 5
  negative_up_to: 2.5
  min_positives: 21
  min_negatives: 5

lm_scoring:
  runs:
    likelihood: {whole_lists: true}
    recipe:
      label: Likelihood, the notebook's recipe
      scorer: likelihood
      settings: {prompt: "{history},{item}", separator: ",", start_token: false}
      whole_lists: false

reporting:
  title: dayzero on MovieLens 1M
