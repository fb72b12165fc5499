# The halfspace of least mean hinge loss, with no penalty.
_target_: pacexp.learners.HingeMinimizer
bias: penalized  # penalized or free (the same rule), or none
tol: 1.0e-6
