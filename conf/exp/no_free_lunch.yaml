# @package _global_
# Random targets: no learner beats the lower bounds, and all that fit the sample obey one exact law.
defaults:
  - /learner@compare.neighbours: knn
  - /learner@compare.polynomial: erm_polynomial
  - /learner@compare.linear: least_squares
  - override /distribution: random_target
  - override /learner: memorize
  - _self_
sizes: [32]
trials: 1000
sweep: {points: [8, 16, 24, 32, 48, 64, 128, 256, 512]}
losses: [zero_one]
record: ["points_per_example?"]
pictures: [{learner: Memorize, points: 64}, {learner: KNN, points: 64}]
studies:
  mean:
    bounds: [no_free_lunch, nfl_textbook, nfl_exact]
  probability:
    compare: {}
    pictures: false
    bounds: [nfl_probability, nfl_exact_tail]
    record: ["points_per_example?", "risk_above_eighth?"]
figures:
  - name: risk
    title: "No free lunch: random targets on N points"
    panels:
      - title: No learner's mean risk is below the law
        where: {study: mean}
        options:
          x: points_per_example
          x_label: points per example, N/m
          quantities: [test_risk]
          bounds: [nfl_exact, nfl_textbook]
          band: stderr
          log_x: true
          labels:
            nfl_exact: "(1 − 1/N)ᵐ/2, the least possible"
            nfl_textbook: "textbook bound: 1/4 at N = 2m"
      - title: The probability that the risk exceeds 1/8
        where: {study: probability}
        options:
          x: points_per_example
          x_label: points per example, N/m
          y_label: share of samples
          quantities: [risk_above_eighth]
          bounds: [nfl_exact_tail, nfl_probability]
          band: stderr
          log_x: true
          labels:
            risk_above_eighth: simulated
            nfl_exact_tail: exact if the sample is fitted
            nfl_probability: "textbook bound: 1/7 at N = 2m"
