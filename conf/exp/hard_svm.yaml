# @package _global_
# Hard-SVM as the dimension grows at a fixed margin: VC bounds go vacuous, others do not.
defaults:
  - override /distribution: wide_margin
  - override /learner: hard_svm
  - _self_
protocol: learning_curve
sizes: [1000]
trials: 200
sweep: {distribution.dim: [2, 8, 32, 128, 512, 2048]}
figures:
  - name: risk
    title: Hard-SVM at a fixed margin
    panels:
      - kind: curve
        title: Only the VC bounds pay for the dimension
        options:
          x: dim
          quantities: [test_risk]
          bounds: [vc_classic, hypergeometric_vc, margin, compression_binomial, pac_bayes, leave_one_out]
          log_x: true
      - kind: curve
        title: The support stays small
        options: {x: dim, quantities: [support_size], log_x: true, y_label: support vectors, labels: {support_size: support vectors}}
