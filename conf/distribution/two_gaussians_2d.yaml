# Two Gaussians in the plane, where rules can be drawn.
defaults: [two_gaussians, _self_]
dim: 2
