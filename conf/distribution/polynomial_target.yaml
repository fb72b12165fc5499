# Uniform on [0, 1], labelled by the sign of a polynomial, with label noise.
_target_: pacexp.distributions.PolynomialTarget
roots: [0.2, 0.5, 0.75]
noise: 0.1
