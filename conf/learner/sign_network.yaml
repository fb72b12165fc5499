# A layered network of sign units, trained with a straight-through gradient.
defaults: [network, _self_]
activation: sign
lr: 0.05
bits: null
