# Nearest neighbours with k = √m, a consistent rule.
defaults: [knn, _self_]
k: 1
power: 0.5
