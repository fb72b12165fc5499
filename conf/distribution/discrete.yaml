# Finitely many equally likely points with a fixed target; every risk is an exact sum.
_target_: pacexp.distributions.Discrete
points: 64
masses: uniform  # uniform, geometric, zipf, or a list
target: alternating  # alternating, halves, random, or a list of P(y = +1)
noise: 0.0
ratio: 0.9  # of geometric masses
exponent: 1.5  # of zipf masses
layout: integers  # integers, one_hot, or a list of coordinates
