# No free lunch: equally likely points, with a fresh random labeling in each trial.
_target_: pacexp.distributions.RandomTarget
points: 64
layout: integers  # integers, one_hot, or a list of coordinates
