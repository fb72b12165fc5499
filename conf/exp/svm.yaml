# @package _global_
# Soft-SVM by gradient descent: its risks and their audited bounds as the sample grows.
defaults:
  - override /distribution: noisy_halfspace
  - override /learner: precise_svm
  - _self_
sizes: [16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192]
trials: 1000
figures:
  - name: risk
    title: "Soft-SVM: its risks and their bounds"
    panels:
      - options: {loss: zero_one}
      - options: {loss: hinge}
  - name: bounds
    title: "Soft-SVM: one bound from each theory"
    panels:
      - options:
          quantities: [test_risk, bayes_risk]
          bounds: [vc_classic, hypergeometric_vc, margin, pac_bayes, stability_zero_one]
