# One circle inside another, blurred by Gaussian noise.
_target_: pacexp.distributions.Circles
noise: 0.15
factor: 0.5  # the inner radius
