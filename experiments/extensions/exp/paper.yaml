# @package _global_
# A small paper's experiment: one pass of SGD on a noisy square, with a bound of its own.
# paper.py holds the parts, and the commands that run this.
defaults:
  - override /distribution: noisy_square
  - override /learner: one_pass_sgd
  - _self_
sizes: [64, 256, 1024, 4096]
trials: 100
bounds: [paper.massart_sauer, hypergeometric_vc]
keep_models: true
