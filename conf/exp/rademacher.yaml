# @package _global_
# Symmetrisation: the largest gap lies under the Rademacher complexity, and that under Massart's bound.
defaults:
  - _self_
  - /learner@studies.intervals.learner: erm_intervals
  - /learner@studies.cubics.learner: erm_polynomial
  - /distribution@studies.bits.distribution: noisy_bit
  - /learner@studies.bits.learner: erm_coordinates
  - override /distribution: noisy_threshold
  - override /learner: erm_thresholds
sizes: [8, 16, 32, 64, 128, 256, 512, 1024, 2048]
trials: 300
bounds: [rademacher, symmetrization, massart]
record: ["sup_gap?"]
pictures: false
studies:
  thresholds: {}
  intervals: {}
  cubics: {}
  bits: {}
figures:
  - name: rademacher
    title: A class overfits by no more than it can fit random signs
    columns: 2
    panels:
      - title: Thresholds, VC dimension 1
        where: {study: thresholds}
        options: &in_order
          quantities: [one_sided_sup_gap, rademacher_complexity]
          bounds: [massart]
          band: none
          log_y: true
          y_range: [0.005, 1.5]
          y_label: mean over samples
          labels:
            one_sided_sup_gap: largest gap, test − empirical risk
            rademacher_complexity: Rademacher complexity
            massart: "Massart's bound √(2 ln τ(m)/m)"
      - title: Intervals, VC dimension 2
        where: {study: intervals}
        options: *in_order
      - title: Signs of cubics, VC dimension 4
        where: {study: cubics}
        options: *in_order
      - title: Eight rules that each read one bit
        where: {study: bits}
        options: *in_order
