# Minimum description length over dyadic decision trees on [0, 1].
_target_: pacexp.learners.MDL
code:
  _target_: pacexp.classes.DyadicTrees
  depth: 8
  low: 0.0
  high: 1.0
penalty: mdl  # mdl, textbook, or none for ERM
delta: 0.05  # inside the penalty
max_bits: null
