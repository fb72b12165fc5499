# soft_svm solved closely enough that the solver adds little to the stability bounds.
defaults:
  - soft_svm
  - _self_
tol: 1.0e-5
