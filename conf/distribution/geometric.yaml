# Discrete points whose masses fall geometrically.
defaults: [discrete, _self_]
points: 256
masses: geometric
