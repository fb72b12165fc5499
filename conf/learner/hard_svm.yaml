# Hard-margin SVM: the separator with the largest margin.
_target_: pacexp.learners.HardSVM
bias: penalized  # or free, none
kernel: null  # or rbf, poly
gamma: 1.0
degree: 3
