# The tables and figures of Sileo et al. (2022). Both of its protocols use this one file.
ngram_mining:
  prompts: 3
  top: 20000  # deep enough for the rarest pattern of Table 1

lm_scoring:
  completions: 100  # section 3.5
  runs:
    likelihood: null
    index: null
    index_borrowed: null
    sentence: null
    auto: null
    auto_curve: null
    gpt2: {label: GPT-2, scorer: likelihood}
    no_history: {label: "GPT-2, no history"}
    # Figure 1
    prompts:
      label: GPT-2
      settings: {separator: ", "}
      sweep:
        prompt:
          - mined
          - Movies similar to {history}, {item},
          - If you like {history}, you will like {item},
    # Figure 2
    history_lengths:
      label: GPT-2
      scorer: likelihood
      sweep: {history_length: [0, 1, 2, 3, 5, 10, 15, 20]}
      whole_lists: false
    # Figure 3. BERT needs a pass for each person and title, so it ranks only the candidates.
    gpt2_medium:
      label: GPT-2 medium
      scorer: likelihood
      settings: {model: gpt2-medium}
      whole_lists: false
    bert_base:
      label: BERT base
      scorer: nextsentence
      settings:
        model: bert-base-uncased
        prompt: &bert If you liked {history} you will also like {item}
      whole_lists: false
    bert_large:
      label: BERT large
      scorer: nextsentence
      settings: {model: bert-large-uncased, prompt: *bert}
      whole_lists: false

collaborative_baselines:
  runs:
    rm2_dp: null
    rm2_jm: null
    rm2_ad: null
    rm2_ad_l: null
    ease_curve: null
    bpr_curve:
      sweep: &sizes {training_users: [5, 10, 25, 50, 100, 250, 1000, all]}
    bpr_with_prompts:
      label: BPR, trained on the test prompts too
      scorer: bpr
      sweep: *sizes
      train_on_prompts: true
    popularity_curve: {sweep: *sizes}

reporting:
  paper:
    findings:
      - >-
        Figure 1 (see By prompt). In the paper, MAP@1 stays below 0.35, the bare list is best, and
        the mined prompts beat the hand-written one.
      - >-
        Figure 2 (see By history length). In the paper, MAP@1 is above chance with no titles, and
        level from about five.
      - >-
        Figure 3 (see By training users). In the paper, GPT-2 beats BERT, and beats BPR below 50
        training users (base) and 100 (medium).
      - Table 1 counts a month of all Reddit, so compare the order of these counts and not their size.
    patterns:  # Table 1
      <m> and <m>: 387
      <m>, <m>, <m>: 232
      Movies like <m>: 196
      <m>, <m>, <m>, <m>: 85
      Movies similar to <m>: 25
