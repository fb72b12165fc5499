# Two Gaussians that differ in the first of 100 features.
defaults: [two_gaussians, _self_]
dim: 100
