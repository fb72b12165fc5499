"""A seed keeps its samples and its split. The files that say what they are never change."""

import io
import json
from pathlib import Path

import hydra
import pandas as pd
import pytest
import torch

import pacexp
from pacexp.cli.catalogue import built_in_folder
from pacexp.distributions import Pool, Table
from tests.released import own

HERE = Path(__file__).parent
SAMPLES = json.loads((HERE / "samples.json").read_bytes())
SEEDS = (0, 1, 12345)


def digest(*tensors):
    """List each tensor's type, shape and last entry, and a sum that depends on every entry's place."""
    lines = []
    for tensor in tensors:
        flat = tensor.double().flatten()
        weights = torch.arange(len(flat), dtype=torch.float64).cos() / len(flat) ** 0.5
        lines += [f"{tensor.dtype} {list(tensor.shape)}", float(flat[-1]), float(flat @ weights)]
    return lines


def distribution_named(name):
    if name == "own":
        return own.Ring()
    if name == "table":
        return Table(HERE / "parts.csv")
    if name == "pool":
        return Pool(*(pacexp.draw_test(own.Ring(), rows, seed=rows) for rows in (5000, 50)))
    with hydra.initialize_config_dir(str(built_in_folder() / "distribution"), version_base="1.3"):
        return hydra.utils.instantiate(hydra.compose(name), _convert_="object")


@pytest.mark.parametrize("name", SAMPLES)
def test_a_seed_keeps_its_samples(name):
    distribution = distribution_named(name)
    drawn = {f"seed {seed}": pacexp.draw_training(distribution, 5, 3, seed=seed) for seed in SEEDS}
    drawn["sample"] = distribution.sample(7, (2,), torch.Generator().manual_seed(3))
    # Trials are drawn in blocks, whose length depends on m.
    drawn["many trials"] = pacexp.draw_training(distribution, 2, 300)
    drawn["large m"] = pacexp.draw_training(distribution, 5000, 20)
    if "test" in SAMPLES[name]:
        drawn["test"] = pacexp.draw_test(distribution, 50, seed=1)
    for draw, released in SAMPLES[name].items():
        close = [each if isinstance(each, str) else pytest.approx(each, 5e-4, 1e-5) for each in released]
        assert digest(*drawn[draw]) == close, draw


def test_a_seed_keeps_its_split():
    splits = {}
    for seed in SEEDS:
        for shares in ({}, {"holdout": 25, "reserve": 0.2}):
            result = pacexp.certify(HERE / "parts.csv", seed=seed, bounds=[], **shares)
            split = pd.read_csv(io.BytesIO(result.files["split.csv"]))
            splits[f"{seed} {shares}"] = split.groupby("part")["row"].agg(list).to_dict()
    assert splits == json.loads((HERE / "splits.json").read_bytes())
