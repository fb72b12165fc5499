# Discrete points whose masses fall geometrically.
defaults: [discrete, _self_]
size: 256
masses: geometric
