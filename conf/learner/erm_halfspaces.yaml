# Exact ERM over halfspaces, in one or two dimensions.
_target_: pacexp.learners.ERM
hypothesis_class:
  _target_: pacexp.classes.Halfspaces
  dim: 2
  bias: true
