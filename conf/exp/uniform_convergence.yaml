# @package _global_
# The exact largest gap in a class, and the share of ε-representative samples, against VC bounds.
defaults:
  - override /distribution: noisy_interval
  - override /learner: erm_intervals
  - _self_
protocol: uniform_convergence
sizes: [8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]
trials: 400
pictures: [{m: 64}]
eps: 0.15
