# Logistic regression on the whole sample, bounded with unlabelled inputs. Any learner may stand inside.
_target_: pacexp.learners.Disagreement
unlabelled: 10000
fraction: 0.375  # the share of the sample that trains the reference model
learner: {_target_: pacexp.learners.Logistic}
