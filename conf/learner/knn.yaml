# k nearest neighbours, for classes or values.
_target_: pacexp.learners.KNN
k: 5
metric: euclidean  # or manhattan, chebyshev
power: 0.0  # k grows to k·m^power
