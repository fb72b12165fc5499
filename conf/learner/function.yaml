# Your own training function train(x, y, seed): learner.function._target_=my_file.py:train
_target_: pacexp.learners.FunctionLearner
function:
  _target_: pacexp.learners.function.nearest_example
  _partial_: true
