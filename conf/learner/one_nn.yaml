# The nearest neighbour.
defaults: [knn, _self_]
k: 1
