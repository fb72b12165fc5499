# soft_svm with an RBF kernel, solved closely enough that the solver adds little to the bounds.
defaults:
  - soft_svm
  - _self_
lam: 0.001
solver: dual
tol: 1.0e-6
kernel: rbf
