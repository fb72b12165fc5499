# Exact ERM over a finite class: thresholds on a grid.
_target_: pacexp.learners.ERM
hypothesis_class:
  _target_: pacexp.classes.Grid
  of:
    _target_: pacexp.classes.Thresholds
  cells: 1024
  low: 0.0
  high: 1.0
