# @package _global_
# Soft-SVM by gradient descent: its risks and their audited bounds as the sample grows.
defaults:
  - override /distribution: two_gaussians
  - override /learner: precise_svm
  - _self_
protocol: learning_curve
sizes: [16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]
trials: 1000
