# Several classes, each a Gaussian at a corner of a regular polygon.
_target_: pacexp.distributions.KGaussians
classes: 4
dim: 2
distance: 2.5
