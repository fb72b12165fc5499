# @package _global_
# Approximation and estimation error, stacked, as the class grows, at several sample sizes.
defaults:
  - override /distribution: noisy_wave
  - override /learner: least_squares
  - _self_
protocol: approximation_estimation
sizes: [40, 80, 320]
trials: 10000
pictures: [{degree: 1, m: 40}, {degree: 4, m: 40}, {degree: 7, m: 40}]
sweep:
  degree: [1, 2, 3, 4, 5, 6, 7]
