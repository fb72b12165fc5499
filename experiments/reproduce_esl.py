"""Reproduce results of The Elements of Statistical Learning: python experiments/reproduce_esl.py FOLDER

The book is by Hastie, Tibshirani and Friedman. FOLDER holds its data, from the CRAN package
ElemStatLearn, as CSV files with a header:

    mixture_train.csv     x1, x2, y (0 or 1): the sample of 200
    mixture_lattice.csv   x1, x2, prob (P(y = 1 | x)), marginal (the point's weight)
    prostate.csv          eight inputs, lpsa, train (T or F)

The book's test errors are sums over its lattice, which holds 98.7% of the mass, so the risks over the
whole plane are about 0.002 lower. The expected figures were computed from these files with
scikit-learn 1.9. The exit status is 1 if any figure is missed.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from pacexp.distributions import ESLMixture, Nodes
from pacexp.learners import KNN, Learner, LeastSquares, SoftSVM

FILES = ("mixture_train.csv", "mixture_lattice.csv", "prostate.csv")
SAMPLE_SIZE = 200
RISK_TOLERANCE = 0.001


class Comparison(NamedTuple):
    rule: str
    quantity: str
    found: float
    expected: float
    tolerance: float


def svm(C: float, **kernel: str | int) -> SoftSVM:
    """The book's SVM has a free bias, and C multiplies the sum of the hinge losses."""
    return SoftSVM(lam=1 / (2 * C * SAMPLE_SIZE), bias="free", solver="dual", tol=1e-7, **kernel)


#: Each learner with its training error, its risk on the lattice, and its risk on the whole plane.
CLASSIFIERS: dict[str, tuple[Learner, float, float, float]] = {
    "least squares": (LeastSquares(), 0.270, 0.2863, 0.2841),
    "1-NN": (KNN(k=1), 0.0, 0.2955, 0.2924),
    "7-NN": (KNN(k=7), 0.145, 0.2245, 0.2220),
    "15-NN": (KNN(k=15), 0.155, 0.2506, 0.2499),
    "linear SVM, C = 10000": (svm(10_000), 0.270, 0.2877, 0.2857),
    "linear SVM, C = 0.01": (svm(0.01), 0.260, 0.2999, 0.2982),
    "polynomial SVM, degree 4, C = 1": (svm(1, kernel="poly", degree=4), 0.180, 0.2455, 0.2437),
    "RBF SVM, gamma = 1, C = 1": (svm(1, kernel="rbf"), 0.160, 0.2182, 0.2160),
}
BAYES_RISKS = (0.2101, 0.2076)
PROSTATE_TEST_ERROR = 0.5213


def tensor(columns: pd.DataFrame | pd.Series) -> Tensor:
    return torch.tensor(columns.to_numpy(float).copy())


def read_lattice(folder: Path) -> Nodes:
    table = pd.read_csv(folder / "mixture_lattice.csv")
    chance = tensor(table["prob"])
    labels = torch.tensor([[-1.0], [1.0]]).expand(2, len(table))
    weights = torch.stack([1 - chance, chance]) * tensor(table["marginal"])
    return Nodes(tensor(table[["x1", "x2"]]), labels, weights)


def risk(predictions: Tensor, nodes: Nodes) -> float:
    return float(nodes.weights[predictions != nodes.y].sum())


def mixture_results(folder: Path) -> list[Comparison]:
    sample, mixture = pd.read_csv(folder / "mixture_train.csv"), ESLMixture()
    x, y = tensor(sample[["x1", "x2"]]), 2 * tensor(sample["y"]) - 1
    regions = {"lattice risk": read_lattice(folder), "whole-plane risk": mixture.nodes()}
    rules = [("Bayes", mixture.bayes_rule, None, BAYES_RISKS)] + [
        (name, learner.fit(x, y).model.predict, training_error, risks)
        for name, (learner, training_error, *risks) in CLASSIFIERS.items()
    ]
    results = []
    for name, predict, training_error, risks in rules:
        if training_error is not None:
            found = int((predict(x) != y).sum()) / len(y)
            results.append(Comparison(name, "training error", found, training_error, 0.0))
        for (quantity, nodes), expected in zip(regions.items(), risks, strict=True):
            results.append(
                Comparison(name, quantity, risk(predict(nodes.x), nodes), expected, RISK_TOLERANCE)
            )
    return results


def prostate_result(folder: Path) -> Comparison:
    table = pd.read_csv(folder / "prostate.csv")
    train = torch.tensor((table.pop("train") == "T").tolist())
    y, x = tensor(table.pop("lpsa")), tensor(table)
    model = LeastSquares().fit(x[train], y[train]).model
    found = float((model.predict(x[~train]) - y[~train]).square().mean())
    return Comparison("least squares, prostate", "test error", found, PROSTATE_TEST_ERROR, 0.00005)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder of the book's data")
    folder = parser.parse_args(arguments).folder
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        parser.error(f"{folder} lacks {', '.join(missing)}; --help describes the files")
    table = pd.DataFrame([*mixture_results(folder), prostate_result(folder)])
    table["agrees"] = (table["found"] - table["expected"]).abs() <= table.pop("tolerance")
    print(table.set_index(["rule", "quantity"]).to_string(float_format="{:.4f}".format))
    print(f"\n{table['agrees'].sum()} of {len(table)} figures agree.")
    return int(not table["agrees"].all())


if __name__ == "__main__":
    sys.exit(main())
