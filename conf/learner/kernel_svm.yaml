# soft_svm with an RBF kernel, solved in the dual.
defaults:
  - soft_svm
  - _self_
lam: 0.003
solver: dual
kernel: rbf
