# Exact ERM over all labelings of a finite domain.
_target_: pacexp.learners.ERM
hypothesis_class:
  _target_: pacexp.classes.AllFunctions
  points: 64
  default: -1
