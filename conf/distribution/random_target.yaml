# No free lunch: equally likely points, with a fresh random labeling in each trial.
_target_: pacexp.distributions.RandomTarget
size: 64
points: integers  # integers, one_hot, or a list of coordinates
