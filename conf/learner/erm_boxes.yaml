# Exact ERM over axis-parallel boxes; with noisy labels, in one or two dimensions.
_target_: pacexp.learners.ERM
hypothesis_class:
  _target_: pacexp.classes.Boxes
  dim: 2
