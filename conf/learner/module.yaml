# Your own nn.Module, trained by Adam: learner.factory._target_=my_file.py:MyNet
_target_: pacexp.learners.ModuleLearner
factory:
  _target_: pacexp.learners.module.tanh_network  # called with (), (dim) or (dim, outputs)
  _partial_: true
steps: 300
lr: 0.03
lam: 0.0
batch_size: null
optimizer: null
