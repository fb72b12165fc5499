# @package _global_
# Memorize learns any countable domain, at a rate its tail sets, and never a continuous one.
defaults:
  - /distribution@studies.geometric.distribution: geometric
  - /distribution@studies.continuous.distribution: threshold
  - override /distribution: zipf
  - override /learner: memorize
  - _self_
protocol: learning_curve
sizes: [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048]
trials: 1000
pictures: false
studies:
  countable: {}
  geometric: {}
  continuous: {trials: 100}
figures:
  - name: risk
    title: Memorize is consistent only on a countable domain
    columns: 3
    panels:
      - kind: curve
        title: "Geometric masses: a light tail"
        where: {study: geometric}
        options: {quantities: [test_risk], log_y: true, y_range: [0.0003, 1.5]}
      - kind: curve
        title: "A countable domain (Zipf masses by default)"
        where: {study: countable}
        options: {quantities: [test_risk], log_y: true, y_range: [0.0003, 1.5]}
      - kind: curve
        title: "Uniform on [0, 1]: it never learns"
        where: {study: continuous}
        options: {quantities: [test_risk, empirical_risk], y_range: [-0.02, 1]}
