# @package _global_
# ERM over a finite class against its bounds: over m, with and without noise, and over |H|.
defaults:
  - _self_
  - /distribution@studies.class_size.distribution: noisy_bit
  - /learner@studies.class_size.learner: erm_coordinates
  - override /distribution: threshold
  - override /learner: erm_grid
sizes: [4, 16, 64, 256, 1024]
trials: 1000
record: ["excess_risk?", "best_risk?", "sup_gap?", "log_class_size?"]
pictures: [{m: 64}]
studies:
  realizable: {}
  noisy:
    pictures: [{m: 64, noise: 0.25}]
    sweep: {noise: [0.25, 0.4, 0.47]}
  class_size:
    pictures: false
    sizes: [64]
    sweep: {dim: [2, 4, 16, 64, 256, 1024]}
figures:
  - name: rates
    title: ERM over a finite class learns at the rate 1/m without noise, and 1/√m at worst
    panels:
      - title: "No noise: the risk falls as 1/m"
        where: {study: realizable}
        options:
          quantities: [test_risk]
          bounds: [finite_class, finite_class_zero_error]
          band: none
          log_y: true
          y_range: [0.0003, null]
          y_label: mean risk
          slopes: {slope of 1/m: -1}
      - title: "Noise: the worst level at each m falls as 1/√m"
        where: {study: noisy}
        options:
          quantities: [excess_risk]
          bounds: [finite_class_excess]
          band: none
          log_y: true
          y_range: [0.0003, null]
          y_label: mean excess risk
          slopes: {slope of 1/√m: -0.5}
  - name: pac
    title: "Probably approximately correct: P(risk > ε) ≤ δ, once m is large enough"
    panels:
      - kind: histogram
        where: {study: realizable, m: 16}
        options: &pac {eps: 0.1, delta: "${delta}", x_top: 0.4}
      - kind: histogram
        where: {study: realizable, m: 64}
        options: *pac
  - name: class_size
    title: The more rules in the class, the more ERM overfits; the bounds grow as √(ln |H|)
    panels:
      - title: The empirical risk falls as the test risk rises
        where: {study: class_size}
        options:
          x: dim
          x_label: rules in the class, |H|
          quantities: [empirical_risk, test_risk, bayes_risk]
          bounds: [finite_class, finite_class_binomial]
          band: none
          y_range: [0.25, null]
          y_label: mean risk
      - title: The largest gap and the excess risk
        where: {study: class_size}
        options:
          x: dim
          x_label: rules in the class, |H|
          quantities: [excess_risk, sup_gap]
          bounds: [finite_class, finite_class_excess]
          band: none
          y_label: mean excess risk, or gap
          labels: {finite_class: bound on the largest gap, finite_class_excess: bound on the excess risk}
