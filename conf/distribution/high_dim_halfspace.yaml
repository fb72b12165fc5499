# noisy_halfspace in 100 dimensions, where a small sample needs regularising.
defaults:
  - noisy_halfspace
  - _self_
dim: 100
