# Exact ERM over the rules that each read one bit.
_target_: pacexp.learners.ERM
hypothesis_class:
  _target_: pacexp.classes.Coordinates
  dim: 8
