# Regression: sin(π·frequency·x) of a uniform input, plus Gaussian noise.
_target_: pacexp.distributions.NoisySine
frequency: 1.0
noise: 0.3  # the root of the mean noise variance
noise_variation: 0.0  # the share of that variance that grows as (x − low)²
low: -1.0
high: 1.0
