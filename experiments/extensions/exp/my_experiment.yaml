# @package _global_
# Shrinkage finds the one feature in 100 that matters, and logistic regression does not.
#   python -m pacexp --config-dir experiments/extensions +exp=my_experiment
defaults:
  - /learner@compare.logistic: logistic
  - override /distribution: wide_gaussians
  - override /learner: shrunken_mean
  - _self_
protocol: learning_curve
sizes: [64]
trials: 500
losses: [zero_one]
sweep: {shrinkage: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9, 1.1]}
figures:
  - name: risk
    title: One useful feature among 100
    panels:
      - options: {x: shrinkage, quantities: [test_risk, bayes_risk], bounds: none}
      - where: {learner: ShrunkenMean}
        options: {x: shrinkage, quantities: [nonzero_weights], bounds: none}
