# Uniform on [0, 1], labelled by an interval, with one label in ten flipped.
defaults: [interval, _self_]
noise: 0.1
