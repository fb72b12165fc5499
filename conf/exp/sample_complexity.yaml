# @package _global_
# The fundamental theorem: the m needed grows with the VC dimension, between lower and upper bounds.
defaults:
  - /distribution@studies.agnostic.distribution: minimax_agnostic
  - override /distribution: minimax_realizable
  - override /learner: erm_all_functions
  - _self_
protocol: sample_size
eps: 0.05
trials: 1000
sweep: {points: [4, 8, 16, 32, 64, 128]}
bounds: [vc_classic, vc_mcdiarmid, vc_zero_error, finite_class, finite_class_zero_error, minimax_realizable, minimax_agnostic]
studies:
  realizable: {}
  agnostic: {}
