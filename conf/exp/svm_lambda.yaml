# @package _global_
# Soft-SVM's risks and bounds against λ, with the λ that the stability bound recommends.
defaults:
  - override /distribution: high_dim_halfspace
  - override /learner: precise_svm
  - _self_
sizes: [256]
trials: 200
sweep:
  lam: [0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.035, 0.06, 0.1, 0.2, 0.4, 1.0]
record: ["tuned_lam?", "tuned_lam_sharp?"]
figures:
  - name: risk
    title: "Soft-SVM: a small λ overfits, a large λ underfits"
    panels:
      - options:
          x: lam
          loss: hinge
          bounds: [stability, stability_sharp]
          marks: {tuned_lam: &mark "theory's λ for each bound", tuned_lam_sharp: *mark}
      - options:
          x: lam
          loss: zero_one
          bounds: [margin, pac_bayes]
