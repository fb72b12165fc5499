# The perceptron, cycling through the sample until it makes no mistake.
_target_: pacexp.learners.Perceptron
bias: penalized  # or none
max_updates: 10000
