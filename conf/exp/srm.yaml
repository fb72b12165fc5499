# @package _global_
# Structural risk minimisation picks a polynomial's degree, beside plain ERM and the best degree.
defaults:
  - override /distribution: polynomial_target
  - override /learner: srm
  - _self_
protocol: structural_risk
sizes: [16, 32, 64, 128, 256, 512, 1024, 2048]
trials: 500
pictures: [{m: 256}]
