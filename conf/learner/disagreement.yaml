# Any learner, trained on the whole sample and bounded with unlabelled inputs: learner@learner.learner=knn
defaults:
  - logistic@learner
  - _self_
_target_: pacexp.learners.Disagreement
unlabelled: 10000
fraction: 0.375  # the share of the sample that trains the reference model
