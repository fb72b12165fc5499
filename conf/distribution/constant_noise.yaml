# Labels that are +1 with probability eta, whatever the input.
_target_: pacexp.distributions.ConstantNoise
eta: 0.9
