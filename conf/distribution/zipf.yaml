# Discrete points whose masses fall as a power of their rank: a long tail.
defaults: [discrete, _self_]
points: 1024
masses: zipf
