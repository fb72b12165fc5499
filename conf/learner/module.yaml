# Your own nn.Module, trained by Adam; here one hidden layer of 16 tanh units.
_target_: pacexp.learners.ModuleLearner
# For a class of your own, called with (dim) or (dim, outputs): {_target_: my_file.MyNet, _partial_: true}
factory:
  _target_: torch.nn.Sequential
  _partial_: true
  _args_:
    - {_target_: torch.nn.LazyLinear, out_features: 16}
    - {_target_: torch.nn.Tanh}
    - {_target_: torch.nn.LazyLinear, out_features: 1}
steps: 100
lr: 0.05
lam: 0.0
batch_size: null
optimizer: null
