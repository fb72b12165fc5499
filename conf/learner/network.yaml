# A layered network of sigmoid units, trained by Adam and rounded to 6 bits a weight.
_target_: pacexp.learners.Network
hidden: [16]
activation: sigmoid  # sign, sigmoid or relu
steps: 300
lr: 0.1
lam: 0.0
bits: 6  # null keeps float32 weights
masks: null
