# Exact ERM over Boolean conjunctions; with noisy labels, of up to 12 bits.
_target_: pacexp.learners.ERM
hypothesis_class:
  _target_: pacexp.classes.Conjunctions
  dim: 8
