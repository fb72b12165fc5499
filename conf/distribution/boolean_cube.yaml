# Fair bits, labelled by a conjunction.
_target_: pacexp.distributions.BooleanCube
dim: 8
literals: [1, -2]
noise: 0.0
