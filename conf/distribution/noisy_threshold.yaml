# Uniform on [0, 1], labelled by a threshold, with one label in ten flipped.
defaults: [threshold, _self_]
noise: 0.1
