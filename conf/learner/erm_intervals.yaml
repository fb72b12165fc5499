# Exact ERM over intervals of the line.
_target_: pacexp.learners.ERM
hypothesis_class:
  _target_: pacexp.classes.Intervals
