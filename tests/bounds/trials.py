"""The facts of a few trials, as a run would have them."""

import torch

from pacexp._core.resources import CPU
from pacexp.engine.measurement import known_facts, observed_facts
from pacexp.engine.sampling import Source


@torch.no_grad()
def facts_of(distribution, learner, m, trials=1, delta=0.05, change=None, device=CPU):
    source = Source.of(distribution, 0)
    samples, truth = source.draw(m, 0, trials, device)
    samples = change(samples) if change else samples
    fit = learner.train(samples)
    known = known_facts(source, learner, m, delta)
    return observed_facts(known, fit, samples, fit.model(samples.x), truth=truth).under("zero_one")
