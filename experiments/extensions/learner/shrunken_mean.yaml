# The mean of y·x, shrunk towards 0. Modules in the --config-dir folder can be imported by name.
_target_: my_learner.ShrunkenMean
shrinkage: 0.0
