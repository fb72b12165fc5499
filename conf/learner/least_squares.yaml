# Linear, polynomial or ridge regression, and the least-squares classifier.
_target_: pacexp.learners.LeastSquares
degree: 1
lam: 0.0
bias: free  # or none, at degree 1
