# Any scikit-learn estimator: learner.estimator._target_=sklearn.svm.SVC (by default a tree)
_target_: pacexp.learners.EstimatorLearner
estimator:
  _target_: sklearn.tree.DecisionTreeClassifier
