# @package _global_
# Which complexity measure predicts the gap? A grid of small networks, ranked by Kendall's tau.
defaults:
  - override /distribution: high_dim_halfspace
  - override /learner: relu_network
  - _self_
protocol: generalization_measures
sizes: [512]
trials: 5
measures: [all]  # also facts' names, and your own functions as file.py:name
sweep:
  hidden: [[16], [64], [32, 32], [32, 32, 32]]
  lam: [0, 0.0001, 0.001]
  lr: [0.003, 0.01, 0.03]
  steps: [100, 300, 1000]
