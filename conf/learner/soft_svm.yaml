# Soft-margin SVM: lam |w|^2 + mean hinge loss, by gradient descent or in the dual.
_target_: pacexp.learners.SoftSVM
lam: 0.01
bias: penalized  # penalized, free or none
solver: auto  # gd, dual, subgradient, or auto: gd without a kernel and dual with one
tol: null  # the relative duality gap; null is 1e-3 for gd and 1e-4 for dual
kernel: null  # null, rbf or poly
gamma: 1.0
degree: 3
max_steps: 20000
batch_size: null  # for solver=subgradient
