# Logistic regression: lam |w|^2 + mean logistic loss, by Newton's method.
_target_: pacexp.learners.Logistic
lam: 0.001
bias: penalized  # penalized, free or none
tol: 1.0e-8
