# ball_halfspace with a tenth of its labels flipped: bounded inputs, so every SVM bound applies.
defaults:
  - ball_halfspace
  - _self_
dim: 10
noise: 0.1
profile: even
