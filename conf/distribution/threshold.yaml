# Uniform on [0, 1], labelled by a threshold.
_target_: pacexp.distributions.ThresholdTarget
threshold: 0.5
noise: 0.0
