# Two Gaussians of unit covariance whose means are `distance` apart.
_target_: pacexp.distributions.TwoGaussians
dim: 5
distance: 2.0
prior: 0.5  # P(y = +1)
