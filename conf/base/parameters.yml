# One section for each pipeline. docs/pipelines.md describes every setting.

ingestion:
  split: new_users
  seed: 0
  # The demo has few people, so it tests on more of them than the paper's fifth.
  test_share: 0.4
  development_share: 0.2

ngram_mining:
  subreddits: []
  prompts: 4

lm_scoring:
  shared:
    model: gpt2
  index:
    model: HuggingFaceTB/SmolLM2-1.7B
    kind: movies
  completions: 32
  runs:
    index: {label: Index, scorer: index}
    index_borrowed: {label: "Index, someone else's history", scorer: index, borrowed_history: true, baseline: true}
    sentence: {label: Sentence encoder, scorer: sentence, baseline: true}
    auto: {label: Auto, scorer: auto}
    auto_curve: {label: Auto, scorer: auto, sweep: &sizes {training_users: [5, 25, 100, 1000, all]}}
    likelihood:
      label: Likelihood
      scorer: likelihood
      choose: {prompt: [mined]}
      # A whole list costs the likelihood over 100 GFLOP a person.
      whole_lists: false
    no_history:
      label: Likelihood, no history
      scorer: likelihood
      history_length: 0
      baseline: true
    prompts:
      label: Likelihood
      scorer: likelihood
      sweep: {prompt: [mined]}
      whole_lists: false

collaborative_baselines:
  runs:
    chance: {label: Chance, scorer: chance, baseline: true}
    popularity: {label: Popularity, scorer: popularity, baseline: true}
    trending: {label: Recent best-sellers, scorer: trending, baseline: true}
    tfidf: {label: TF-IDF, scorer: tfidf, baseline: true}
    bpr: {label: BPR, scorer: bpr}
    rm2_dp: {label: RM2-DP, scorer: rm2, settings: {smoothing: dp, strength: 100}}
    rm2_jm: {label: RM2-JM, scorer: rm2, settings: {smoothing: jm, strength: 0.1}}
    rm2_ad: {label: RM2-AD, scorer: rm2, settings: {smoothing: ad, strength: 0.1}}
    rm2_ad_l:
      label: RM2-AD-L
      scorer: rm2
      settings: {smoothing: ad, strength: 0.1, user_prior: linear}
    ease: {label: EASE, scorer: ease}
    bpr_curve: {label: BPR, scorer: bpr, sweep: *sizes}
    ease_curve: {label: EASE, scorer: ease, sweep: *sizes}
    popularity_curve: {label: Popularity, scorer: popularity, sweep: *sizes}

reporting:
  title: dayzero on the demo data

deployment:
  scorer: auto
  k: 10
