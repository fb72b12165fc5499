# @package _global_
# Labelings counted against 2^m, Sauer's sum and (em/d)^d, with a picture of each shattered set.
protocol: shattering
sizes: [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14]
trials: 10
classes:
  thresholds: {_target_: pacexp.classes.Thresholds, both_directions: false}
  intervals: {_target_: pacexp.classes.Intervals}
  halfspaces: {_target_: pacexp.classes.Halfspaces, dim: 2, bias: true}
  boxes: {_target_: pacexp.classes.Boxes, dim: 2}
  polynomials: {_target_: pacexp.classes.PolynomialSigns, degree: 3, dim: 1}
  conjunctions: {_target_: pacexp.classes.Conjunctions, dim: 5}
