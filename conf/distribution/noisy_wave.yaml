# Regression: an off-centre stretch of a sine, which every further degree fits better.
defaults: [noisy_sine, _self_]
noise: 0.5
low: -0.7
high: 1.3
