# Any scikit-learn estimator (needs the sklearn extra); here a decision tree.
_target_: pacexp.learners.EstimatorLearner
estimator:
  _target_: sklearn.tree.DecisionTreeClassifier
  max_depth: 4
