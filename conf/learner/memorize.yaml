# The majority label seen at each point, and a default elsewhere.
_target_: pacexp.learners.Memorize
default: -1
