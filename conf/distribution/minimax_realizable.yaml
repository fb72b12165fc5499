# The hardest noiseless family: one heavy point, many light ones, a random target.
_target_: pacexp.distributions.MinimaxRealizable
points: 16
mass: 0.25  # of the light points together
layout: integers  # integers, one_hot, or a list of coordinates
