# @package _global_
# Soft-SVM with λ tuned to m comes within √(8ρ²B²/m) of the best rule of norm at most B.
defaults:
  - override /distribution: noisy_halfspace
  - override /learner: tuned_svm
  - _self_
sizes: [16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192]
trials: 200
record: ["best_hinge_within_norm?", "svm_lam?"]
losses: [hinge]
figures:
  - name: risk
    title: With λ tuned to m, soft-SVM competes with every rule of norm at most B
    panels:
      - title: The risk stays within √(8ρ²B²/m) of the best
        options:
          quantities: [test_risk, best_hinge_within_norm]
          bounds: [stability_tuned]
          band: none
          labels:
            best_hinge_within_norm: risk of the best rule found with |w| ≤ B
            stability_tuned: that risk + √(8ρ²B²/m) (on average)
      - title: λ = √(2ρ²/(B²m))
        options:
          quantities: [svm_lam]
          log_y: true
          y_label: regularisation λ
          labels: {svm_lam: λ}
