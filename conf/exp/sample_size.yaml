# @package _global_
# How much data do I need? Guaranteed, unavoidable and simulated sample sizes, and held-out rows.
defaults:
  - override /distribution: noisy_threshold
  - override /learner: erm_intervals
  - _self_
protocol: sample_size
eps: 0.05
trials: 2000
dim: null  # the input dimension, where the learner's class does not fix it
max_size: null  # the largest m to simulate
width: null  # of a held-out certificate; eps by default
error_rate: null  # expected on the held-out rows
