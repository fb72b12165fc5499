"""Name the facts that are given. Each meaning is a noun phrase that can follow "needs" in a message.

Every other shipped fact is a function of these, marked `@derived`, in `bounds` or `measures`.
"""

#: Known before the data is drawn.
KNOWN = {
    # The run
    "m": "the sample size",
    "delta": "the probability with which a bound may fail",
    "dim": "the input dimension",
    "task": "the prediction task",
    "loss": "the name of the loss that the bound speaks of",
    "measured_loss": "that loss as a `Loss`, with its function and its range",
    "distribution": "the distribution",
    "learner": "the learner",
    # Distributions
    "radius": "a number that |x| surely never exceeds",
    "mean_sq_norm": "E|x|²",
    "margin": "a distance that every input surely keeps from a hyperplane that labels it correctly",
    "point_masses": "a finite support, with the probability of each point",
    "positive_rates": "a finite support, with P(y = +1) at each point",
    "random_target": "whether each trial flips each point's labels by a fair coin",
    "nfl_points": "N equally likely points with a uniformly random, noiseless target",
    "light_mass": "the mass of each light point in the realizable minimax family",
    "label_edge": "the edge b of the agnostic minimax family, where P(y = +1) = (1 ± b)/2",
    "scaled_by_sample": "training rows that were centred or scaled by their own statistics",
    "noise_var": "a noise variance that is the same at every input",
    "beta_sq_norm": "|β|² of a target β·x + offset with standard normal inputs",
    "target_offset": "the offset of a linear target",
    # Learners
    "hypothesis_class": "a class, fixed beforehand, that holds every rule the learner can return",
    "architecture": "the shape, fixed beforehand, of every model that the learner returns",
    "disagreement_learner": "a learner wrapped in `Disagreement`, which brings unlabelled inputs",
    "exact_erm": "a learner that exactly minimises the 0-1 training error over its class",
    "counted_scores": "a finite class or a code that fixes the model's scores, and not only their signs",
    "interpolates": "a learner that makes no training error unless equal inputs have different labels",
    "guarantee": "the bound that a learner earns for its own model, with the words for what it covers",
    "retrained": "why the facts that a learner inherits are withheld",
    "feature_map": "a feature map φ under which the scores are w·φ(x), with no free bias",
    "svm_lam": "the λ of a soft-SVM objective with no free bias",
    "comparator_norm": "the norm B of the rules for which λ is tuned",
    "mistake_driven": "a perceptron: from w = 0, it adds y·φ(x) only where y w·φ(x) ≤ 0",
    "sign_edges": "the number of edges of a binary network of sign units, biases included",
    "least_squares": "the functions over which unpenalised least squares is run",
    "neighbours": "the number of examples that vote in a nearest-neighbour rule",
    "fixed_k": "the k of a nearest-neighbour rule that keeps it as m grows",
    "neighbour_metric": "the distance by which a nearest-neighbour rule chooses its voters",
    "memorize_default": "the Memorize learner, with the label it gives to ties and unseen points",
    "srm_classes": "SRM's sequence of classes",
    "srm_weights": "the share of δ that SRM gives each class",
    "srm_penalties": "what SRM adds to the training error in each class",
    "mdl_lengths": "the shortest and longest rule among which MDL chooses",
    "mdl_delta": "the δ in MDL's penalty, where that penalty is the one that its proof gives",
}

#: Observed in each trial.
OBSERVED = {
    # The run
    "x": "the training inputs, (trials, m, dim)",
    "y": "the training labels, (trials, m)",
    "seeds": "a seed for each trial, independent of its sample",
    "truth": "the distribution, with each trial's own target where targets are random",
    "model": "the trained models",
    "converged": "whether the solver met its stopping rule",
    "train_scores": "the model's scores on its training inputs",
    "test_risks": "the true risk and its error under each measured loss",
    # Fits
    "w_norm": "the norm of the weights in feature space, a penalised bias included",
    "objective_gap": "a certified bound on the soft-SVM objective's excess over its minimum",
    "descent_steps": "the number of full-batch subgradient steps",
    "minibatch_steps": "the number of subgradient steps on independent minibatches",
    "gap_slack": "the most by which the duality gap overstates the objective's excess",
    "support_size": "the number of support vectors, which a hard SVM and a soft SVM's dual solver give",
    "updates": "the number of the perceptron's updates",
    "description_bits": "the rule's length in a prefix-free code that was fixed before the data",
    "compression_size": "the number of retained examples, of which the rule is a fixed function",
    "compression_errors": "the number of errors on the examples that were not retained",
    "stable_compression_size": (
        "the size of a stable compression: examples that fix the rule and hold its errors, "
        "and stay the same when others are deleted"
    ),
    "held_out": "the examples that `HeldOut` kept from the training, as a mask (trials, m)",
    "beyond_prior": "the examples that the prior of `PACBayes` never saw, as a mask (trials, m)",
    "log_ratio": "ln(Q(w)/P(w)) of a drawn network, plus the cost of choosing the prior and the draw",
    "posterior_kl": "KL(Q‖P) over a network's weights, plus the cost of choosing the prior",
    "prior_errors": "the errors of a learnt prior's own network on the examples that it never saw",
    "randomised_error": "the randomised network's training error, estimated from independent draws",
    "randomised_draws": "the number of the draws behind that estimate",
    "srm_index": "the number n, from 1, of the class that SRM chose",
    "penalized_risk": "the training error plus the penalty, which SRM or MDL minimised",
}
