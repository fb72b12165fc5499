# @package _global_
# ERM over a finite class against its bounds: over m, with and without noise, and over the class's size.
defaults:
  - /distribution@studies.class_size.distribution: noisy_bit
  - /learner@studies.class_size.learner: erm_coordinates
  - override /distribution: threshold
  - override /learner: erm_grid
  - _self_
protocol: learning_curve
sizes: [8, 16, 32, 64, 128, 256, 512, 1024]
trials: 1000
record: [excess_risk, best_risk, sup_gap, log_class_size]
pictures: false
studies:
  realizable: {}
  noisy:
    sweep: {noise: [0.2, 0.4]}
  class_size:
    sizes: [64]
    sweep: {dim: [2, 4, 16, 64, 256, 1024]}
figures:
  - name: risk
    title: "ERM over a finite class H: the bounds fall as 1/m without noise and 1/√m with it, and grow with ln |H|"
    panels:
      - title: Without noise, over m
        where: {study: realizable}
        options:
          quantities: [test_risk]
          bounds: [finite_class, finite_class_zero_error]
          band: stderr
          log_y: true
          labels: {test_risk: risk of ERM}
      - title: With label noise, over m
        where: {study: noisy}
        options:
          quantities: [excess_risk]
          bounds: [finite_class_excess, erm_excess]
          band: stderr
          log_y: true
      - title: Risk over the size of the class
        where: {study: class_size}
        options:
          x: dim
          x_label: rules in the class, |H|
          quantities: [empirical_risk, test_risk, best_risk]
          bounds: [finite_class, finite_class_binomial]
      - title: Excess risk over the size of the class
        where: {study: class_size}
        options:
          x: dim
          x_label: rules in the class, |H|
          quantities: [excess_risk, sup_gap]
          bounds: [finite_class, finite_class_excess]
          y_label: excess risk, or gap
