# The mixture of The Elements of Statistical Learning.
_target_: pacexp.distributions.ESLMixture
centres_seed: null  # the book's centres; a number redraws them
