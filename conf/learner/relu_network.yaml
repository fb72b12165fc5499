# A layered network of ReLU units, trained by Adam, with float32 weights.
defaults:
  - network
  - _self_
activation: relu
lr: 0.01
bits: null
