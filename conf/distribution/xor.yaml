# Four Gaussians at the corners of a square, labelled by the corner's product.
_target_: pacexp.distributions.XOR
noise: 0.5
