# Exact ERM over thresholds on the line.
_target_: pacexp.learners.ERM
hypothesis_class:
  _target_: pacexp.classes.Thresholds
  both_directions: false
