# @package _global_
# Noise, squared bias and variance against k for k-NN, and against degree for polynomials.
defaults:
  - _self_
  - /learner@studies.polynomial.learner: least_squares
  - override /distribution: noisy_wave
  - override /learner: knn
protocol: bias_variance
sizes: [50]
trials: 2000
pictures: false
sweep:
  k: [1, 2, 3, 5, 8, 12, 18, 25]
studies:
  fixed_inputs: {fixed_inputs: true}
  random_inputs: {pictures: [{k: 1}, {k: 8}, {k: 25}]}
  polynomial:
    sweep:
      degree: [0, 1, 2, 3, 4, 5, 6, 7]
