# Two interleaved half circles, blurred by Gaussian noise.
_target_: pacexp.distributions.Moons
noise: 0.25
