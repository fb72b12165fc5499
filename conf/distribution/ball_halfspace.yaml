# A halfspace on the unit ball, with a margin and label noise.
_target_: pacexp.distributions.BallHalfspace
dim: 5
margin: 0.1
noise: 0.0
profile: ball  # ball: uniform inputs; even: uniform distances from the boundary
