# @package _global_
# How much data do I need? Guaranteed, unavoidable and simulated sample sizes, and held-out rows.
defaults:
  - override /distribution: noisy_threshold
  - override /learner: erm_intervals
  - _self_
protocol: sample_size
eps: 0.05
trials: 2000
