# Uniform on the unit cube, labelled by an axis-parallel box.
_target_: pacexp.distributions.BoxTarget
dim: 2
low: 0.15
high: 0.85
noise: 0.0
