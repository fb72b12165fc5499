"""The optimisation methods, each written once in torch, on batches of independent trials.

| Problem | Stated in | Solved by |
|---|---|---|
| soft-SVM | soft_margin.py, certified by duality.py | gradient_descent.py; dual.py, interior_point.py |
| the same, as in the textbook | | subgradient.py |
| hard SVM | hard_margin.py | active_set.py |
| hinge loss with no penalty | near_margin.py | interior_point.py |
| logistic and softmax regression | logistic.py | newton.py |
| least squares, the perceptron, networks | | least_squares.py, perceptron.py, adam.py |

A solver asks `pacexp.backends.table` for a faster routine, and runs its own code where there is none.
"""
