# @package _global_
# Sign and sigmoid networks: their risks and valid bounds, over m and over training steps.
defaults:
  - /learner@compare.sign: sign_network
  - override /distribution: moons
  - override /learner: network
  - _self_
trials: 100
losses: [zero_one]
studies:
  size:
    sizes: [16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192]
  steps:
    sizes: [64, 1024]
    sweep: {steps: [1, 10, 30, 100, 300, 1000]}
    pictures: false
  certified:  # The same networks with unlabelled inputs, beside those that are trained on a part of the sample.
    learner: {_target_: pacexp.learners.Disagreement, learner: "${learner}"}
    compare:
      sign: {_target_: pacexp.learners.Disagreement, learner: "${compare.sign}"}
      held_out: {_target_: pacexp.learners.HeldOut, learner: "${learner}", fraction: 0.625}
      held_out_sign: {_target_: pacexp.learners.HeldOut, learner: "${compare.sign}", fraction: 0.625}
    sizes: [64, 256, 1024, 4096]
    pictures: false
  boolean:  # The network of a truth table, whose first bit is the most significant.
    protocol: boolean_function
    truth_table: [0, 1, 1, 0]
figures:
  - name: risk
    title: Networks against their bounds
    panels:
      - title: Sigmoid units, bounded by counting bits
        where: {study: size, learner: SigmoidNetwork}
        options: {bounds: [occam_binomial]}
      - title: Sign units, bounded by their growth function
        where: {study: size, learner: SignNetwork}
        options: {bounds: [edge_count, hypergeometric_vc]}
  - name: certified
    title: How far each kind of bound is from the risk
    panels:
      - title: Sigmoid units
        where: {study: certified, learner: [SigmoidNetwork, HeldOut(SigmoidNetwork)]}
        options: {quantities: [test_risk], bounds: [occam_binomial, held_out_binomial, disagreement], band: none}
      - title: Sign units
        where: {study: certified, learner: [SignNetwork, HeldOut(SignNetwork)]}
        options:
          quantities: [test_risk]
          bounds: [edge_count, hypergeometric_vc, held_out_binomial, disagreement]
          band: none
  - name: steps
    title: Training lowers the risk, until a small sample is overfitted
    panels:
      - title: Sigmoid units
        where: {study: steps, learner: SigmoidNetwork}
        options: {x: steps, x_label: training steps, bounds: [occam_binomial], log_y: true, band: none}
      - title: Sign units
        where: {study: steps, learner: SignNetwork}
        options: {x: steps, x_label: training steps, bounds: [hypergeometric_vc], log_y: true, band: none}
  - name: learners
    panels:
      - title: The learners on the same samples
        where: {study: size}
        options: {bounds: none}
