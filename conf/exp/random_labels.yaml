# @package _global_
# One network fits true and random labels alike. Counting its weights cannot tell them apart; certificates can.
defaults:
  - override /distribution: glyphs
  - override /learner: convnet
  - _self_
compare:
  held_out: {_target_: pacexp.learners.HeldOut, learner: "${learner}"}
  pick_to_learn: {_target_: pacexp.learners.PickToLearn, learner: "${learner}", rounds: 5, picks: 10, final: 0}
sizes: [300]
trials: 2
test_size: 2000
sweep: {label_noise: [0, 0.375, 0.75]}
bounds: [pacexp.certificates.deep.weight_count, held_out_binomial, stable_compression]
pictures: false
figures:
  - name: risk
    title: Counting weights cannot tell true labels from random ones, and the certificates can
    columns: 3
    panels:
      - title: The network fits them all
        where: {learner: plain_convnet}
        options: &axes
          x: label_noise
          x_label: share of labels changed (0.75 is random)
          quantities: [empirical_risk, test_risk]
          bounds: [weight_count]
          log_x: false
          log_y: false
          y_range: [0, 1.1]
          band: none
      - title: Held out
        where: {learner: HeldOut(plain_convnet)}
        options: {<<: *axes, bounds: [held_out_binomial]}
      - title: Pick-to-learn
        where: {learner: PickToLearn(plain_convnet)}
        options: {<<: *axes, bounds: [stable_compression]}
