# @package _global_
# Linear, polynomial and RBF kernels: risks, bounds, and boundaries beside the Bayes boundary.
defaults:
  - override /distribution: moons
  - override /learner: kernel_svm
  - _self_
sizes: [16, 32, 64, 128, 256, 512, 1024]
trials: 100
losses: [zero_one]
sweep:
  kernel: [linear, poly, rbf]
pictures:
  - {kernel: linear}
  - {kernel: poly}
  - {kernel: rbf}
figures:
  - name: risk
    title: Kernels come close to the Bayes risk where no halfspace can
    panels:
      - options: {bounds: none, band: stderr}
  - name: bounds
    title: PAC-Bayes and leave-one-out bounds hold where VC bounds do not apply
    panels:
      - title: Linear kernel
        where: {kernel: linear}
        options: &shown {bounds: [pac_bayes, leave_one_out, hypergeometric_vc]}
      - title: Polynomial kernel
        where: {kernel: poly}
        options: *shown
      - title: "RBF kernel: infinite VC dimension"
        where: {kernel: rbf}
        options: *shown
