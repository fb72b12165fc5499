# Any mixture of labelled Gaussians.
_target_: pacexp.distributions.GaussianMixture
means: [[-1.5, 0.0], [1.0, 1.5], [1.0, -1.5]]
labels: [-1, 1, 1]  # signs, or class indices from 0
covariances: 1.0  # a variance or a matrix, for all components or for each
weights: null  # equal
