# @package _global_
# Learners against the Bayes risk: two Gaussians as they separate, pure noise, and K classes.
defaults:
  - /learner@compare.nearest: one_nn
  - /learner@compare.growing: knn_growing
  - /distribution@studies.noise.distribution: constant_noise
  - /distribution@studies.classes.distribution: k_gaussians
  - override /distribution: two_gaussians_2d
  - override /learner: least_squares
  - _self_
protocol: learning_curve
trials: 50
sizes: [128]
studies:
  separation:
    sweep: {distribution.distance: [0, 1, 2, 3, 4, 5]}
  noise:
    sizes: [4, 16, 64, 256]
    trials: 400
  classes:
    sweep: {distribution.classes: [2, 3, 4, 6, 8]}
figures:
  - name: risk
    title: No learner beats the Bayes risk
    columns: 3
    panels:
      - kind: curve
        title: Two Gaussians
        where: {study: separation}
        options: {x: distance, quantities: [test_risk, bayes_risk], bounds: none, x_label: distance between the means}
      - kind: curve
        title: Constant noise
        where: {study: noise}
        options: {quantities: [test_risk, bayes_risk], bounds: none}
      - kind: curve
        title: K Gaussians
        where: {study: classes}
        options: {x: classes, quantities: [test_risk, bayes_risk], bounds: none, x_label: classes K, log_x: false}
