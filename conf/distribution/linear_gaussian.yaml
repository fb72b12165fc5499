# Regression: a linear function of standard normal inputs, plus Gaussian noise.
_target_: pacexp.distributions.LinearGaussian
dim: 10
signal: 1.0  # |β|
offset: 0.0
noise: 0.5  # the root of the mean noise variance
noise_variation: 0.0  # the share of that variance that is proportional to x₁²
