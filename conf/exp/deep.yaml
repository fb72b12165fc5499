# @package _global_
# A convolutional network's certificate beside its test error: data=FILE.npz learner=held_out|pick_to_learn|pac_bayes
defaults:
  - /learner@methods.held_out: held_out
  - /learner@methods.pick_to_learn: pick_to_learn
  - /learner@methods.pac_bayes: pac_bayes
  - override /distribution: glyphs
  - override /learner: null
  - _self_
protocol: deep_certificate
test: null  # an .npz file or a torch Dataset; null takes x_test and y_test from data's file
copies: detect  # or independent, if rows recur by nature; or drop
unlabelled: null  # an .npz file of inputs, with which the network trained on all rows is certified
m: 8000  # the examples drawn where there is no data
methods:  # what runs without learner=, shortened for those examples
  pick_to_learn: {rounds: 10, picks: 8, final: 6}
  pac_bayes: {kl_weight: 0.7, draws: 4, learner: {epochs: 16}}
