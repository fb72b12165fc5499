# Fair bits, labelled by the first of them, with heavy label noise.
defaults: [boolean_cube, _self_]
literals: [1]
noise: 0.35
