# Table 1 of Valcarce (2015) on the five folds of MovieLens 100K, then its future work.
ingestion:
  split: folds
  gain: rating
  pool: test_items
  development_share: 0.2

lm_scoring:
  completions: 0
  runs:
    likelihood: null
    prompts: null
    index: null
    index_borrowed: null
    sentence: null
    auto: null
    auto_curve: null

collaborative_baselines:
  runs:
    bpr_curve: null
    ease_curve: null
    popularity_curve: null
    popularity: {settings: {count: ratings}}
    svd: {label: SVD, scorer: svd, settings: {factors: 400}}
    svdpp: {label: SVD++, scorer: svdpp, settings: {factors: 400}}
    nncosngbr: {label: NNCosNgbr, scorer: nncosngbr, settings: {shrinkage: 100, bias_l2: 0.9}}
    uiritem: {label: UIR-Item, scorer: uiritem, settings: {strength: 0.5}}
    puresvd: {label: PureSVD, scorer: puresvd, settings: {factors: 50}}

    # These choose their settings on a fifth of each training fold.
    rm2_tuned:
      label: RM2, tuned
      scorer: rm2
      choose:
        similarity: [cosine, jaccard]
        neighbours: [25, 50, 100]
        user_prior: [uniform, linear]
        strength: [0.1, 0.5]
    puresvd_tuned:
      label: PureSVD, tuned
      scorer: puresvd
      choose: {factors: [5, 10, 15, 20, 30, 50]}
    ease:
      label: EASE, tuned
      choose: {l2: [1000, 2000, 5000, 10000, 20000]}

    # The curves are for reading. Nothing is chosen from them.
    pearson: {label: Pearson, scorer: rm2, sweep: &sizes {neighbours: [10, 25, 50, 100, 400]}}
    cosine: {label: Cosine, scorer: rm2, settings: {similarity: cosine}, sweep: *sizes}
    jaccard: {label: Jaccard, scorer: rm2, settings: {similarity: jaccard}, sweep: *sizes}
    ad:
      label: Absolute discounting
      scorer: rm2
      settings: {smoothing: ad}
      sweep: &shares {strength: [0.01, 0.1, 0.3, 0.6, 0.9]}
    jm: {label: Jelinek-Mercer, scorer: rm2, settings: {smoothing: jm}, sweep: *shares}
    dp:
      label: Dirichlet
      scorer: rm2
      settings: {smoothing: dp}
      sweep: {strength: [1, 10, 100, 1000]}
    novelty:
      label: RM2, 50 cosine neighbours
      scorer: rm2
      settings: {similarity: cosine, neighbours: 50}
      sweep: {novelty: [0, 0.2, 0.4, 0.6]}

reporting:
  title: Statistical language models for recommender systems
  paper:
    metrics:
      SVD: {nDCG@10: 0.09456, Gini@10: 0.01094, MSI@10: 14.61295}
      SVD++: {nDCG@10: 0.11126, Gini@10: 0.01264, MSI@10: 14.95739}
      NNCosNgbr: {nDCG@10: 0.17710, Gini@10: 0.03440, MSI@10: 16.82222}
      UIR-Item: {nDCG@10: 0.21876, Gini@10: 0.01242, MSI@10: 5.23371}
      PureSVD: {nDCG@10: 0.35946, Gini@10: 0.13645, MSI@10: 11.88408}
      RM2-DP: {nDCG@10: 0.29226, Gini@10: 0.01760, MSI@10: 6.05446}
      RM2-JM: {nDCG@10: 0.31748, Gini@10: 0.02323, MSI@10: 6.69447}
      RM2-AD: {nDCG@10: 0.32964, Gini@10: 0.02561, MSI@10: 6.82732}
      RM2-AD-L: {nDCG@10: 0.34232, Gini@10: 0.02644, MSI@10: 6.78484}

deployment:
  scorer: null
