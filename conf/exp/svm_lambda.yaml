# @package _global_
# Soft-SVM's risks and bounds against λ, with the λ that the stability bound recommends.
defaults:
  - override /distribution: noisy_halfspace
  - override /learner: precise_svm
  - _self_
protocol: learning_curve
sizes: [512]
trials: 300
sweep:
  lam: [0.0003, 0.001, 0.002, 0.004, 0.007, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2, 0.4, 1.0]
record: [tuned_lam, tuned_lam_sharp]
figures:
  - name: risk
    title: "Soft-SVM against λ: the theory regularises more than the data needs"
    panels:
      - options:
          x: lam
          loss: hinge
          bounds: [stability, stability_sharp]
          marks: &marks {tuned_lam: "λ = √(2ρ²/(B²m))", tuned_lam_sharp: "λ = √(E|x|²/(B²m))"}
      - options:
          x: lam
          loss: zero_one
          bounds: [vc_classic, hypergeometric_vc, pac_bayes]
          marks: *marks
