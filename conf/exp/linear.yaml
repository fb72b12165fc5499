# @package _global_
# Logistic against hinge loss: each wins under its own loss, and their 0-1 risks all but agree.
defaults:
  - /learner@compare.hinge: hinge
  - override /distribution: two_gaussians_2d
  - override /learner: logistic
  - _self_
sizes: [32, 128, 512, 2048]
trials: 500
record: ["excess_risk?"]
pictures:
  - {learner: Logistic, m: 32}
  - {learner: HingeMinimizer, m: 32}
figures:
  - name: risk
    title: Two convex surrogates learn nearly the same halfspace
    panels:
      - title: Both approach the Bayes risk
        options: {loss: zero_one, band: none, bounds: [hypergeometric_vc]}
      - title: The logistic loss gets there a little sooner
        options: {loss: zero_one, quantities: [excess_risk], bounds: none, band: stderr, log_y: true}
  - name: surrogates
    title: Each learner wins under its own loss
    panels:
      - title: Logistic loss
        options: {loss: logistic, quantities: [test_risk], bounds: none, band: none, statistic: median, log_y: true}
      - title: Hinge loss
        options: {loss: hinge, quantities: [test_risk], bounds: none, band: none, statistic: median, log_y: true}
  - name: losses
    title: Convex surrogates of the 0-1 loss
    panels: [{kind: losses}]
