# The hardest noisy family: each point's label is a coin with a small edge of random sign.
_target_: pacexp.distributions.MinimaxAgnostic
points: 16
edge: 0.15  # P(y = +1) = (1 ± edge)/2
layout: integers  # integers, one_hot, or a list of coordinates
