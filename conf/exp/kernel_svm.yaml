# @package _global_
# Linear, polynomial and RBF kernels: risks, bounds, and boundaries beside the Bayes boundary.
defaults:
  - override /distribution: moons
  - override /learner: kernel_svm
  - _self_
protocol: learning_curve
sizes: [16, 32, 64, 128, 256, 512, 1024]
trials: 100
losses: [zero_one]
sweep:
  kernel: [linear, poly, rbf]
pictures:
  - {kernel: linear, m: 512}
  - {kernel: poly, m: 512}
  - {kernel: rbf, m: 512}
figures:
  - name: risk
    title: Kernels reach the Bayes risk where no halfspace can
    panels:
      - options: {bounds: none, band: stderr}
  - name: bounds
    title: VC bounds need a finite dimension, and the others do not
    panels:
      - title: Linear kernel
        where: {kernel: linear}
        options: &shown {bounds: [hypergeometric_vc, pac_bayes, leave_one_out], y_range: [0, 1.2]}
      - title: Polynomial kernel
        where: {kernel: poly}
        options: *shown
      - title: "RBF kernel: infinite VC dimension"
        where: {kernel: rbf}
        options: *shown
