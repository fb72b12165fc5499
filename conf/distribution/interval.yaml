# Uniform on [0, 1], labelled by an interval.
_target_: pacexp.distributions.IntervalTarget
low: 0.3
high: 0.7
noise: 0.0
