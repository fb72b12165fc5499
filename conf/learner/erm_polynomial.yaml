# Exact ERM over the signs of polynomials in one variable.
_target_: pacexp.learners.ERM
hypothesis_class:
  _target_: pacexp.classes.PolynomialSigns
  degree: 3
