# @package _global_
# Watch two descents on the same samples: the fast solver, and the textbook's with its guarantee.
defaults:
  - override /distribution: correlated_gaussians
  - override /learner: precise_svm
  - _self_
protocol: training_curve
compare:
  textbook:
    _target_: pacexp.learners.SoftSVM
    lam: 0.01  # the same as the learner's
    solver: subgradient
    max_steps: 4096
    batch_size: null  # a number makes it stochastic
m: 1024
trials: 100
steps: null  # a list of steps to record, or the last; null goes on until every trial has stopped
figures:
  - name: risk
    title: Two descents on the same samples
    columns: 2
    panels:
      - title: Duality gaps, and the textbook's guarantee
        options: {quantities: [objective_gap], hue: learner, log_y: true}
      - title: Objectives
        options: {quantities: [objective], hue: learner, log_y: true}
      - title: Risks and their bounds
        options: {loss: zero_one, hue: learner}
      - title: Hinge risks and their bounds
        options: {loss: hinge, hue: learner}
