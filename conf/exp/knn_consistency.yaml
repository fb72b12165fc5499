# @package _global_
# 1-NN tends to the Cover-Hart limit, while k growing with m tends to the Bayes risk.
defaults:
  - /learner@compare.growing: knn_growing
  - override /distribution: esl_mixture
  - override /learner: one_nn
  - _self_
sizes: [16, 32, 64, 128, 256, 512, 1024, 2048, 4096]
trials: 40
figures:
  - name: risk
    title: √m neighbours reach the Bayes risk; one does not
    panels:
      - options:
          quantities: [test_risk, bayes_risk]
          bounds: [knn_limit, cover_hart]
          labels:
            KNN: k fixed
            KNN (k grows): k growing with m
            knn_limit: Cover–Hart limit
            cover_hart: Cover–Hart ceiling, 2R*(1 − R*)
