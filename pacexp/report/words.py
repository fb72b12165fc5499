"""Put distributions, learners and their parameters into words. Tables keep the names from Python.

The words come from the names and reprs that every run stores, so old folders get them too.
"""

import re
from collections.abc import Mapping

from pacexp.report.selection import number_text

_DISTRIBUTIONS = {
    "BallHalfspace": "a halfspace in the unit ball",
    "BooleanCube": "a conjunction of fair bits",
    "BoxTarget": "a box in the unit cube",
    "Circles": "two circles",
    "ConstantNoise": "constant noise",
    "Discrete": "a finite domain",
    "ESLMixture": "ten Gaussians a class",
    "GaussianMixture": "a mixture of Gaussians",
    "Glyphs": "images of four glyphs",
    "IntervalTarget": "an interval in [0, 1]",
    "KGaussians": "one Gaussian a class",
    "LinearGaussian": "a linear function of Gaussian inputs",
    "MinimaxAgnostic": "the hardest noisy labels",
    "MinimaxRealizable": "the hardest noiseless labels",
    "Moons": "two moons",
    "NoisyPolynomial": "a noisy polynomial",
    "NoisySine": "a noisy sine",
    "PolynomialTarget": "the sign of a polynomial on [0, 1]",
    "Pool": "a pool of examples",
    "RandomTarget": "a random target",
    "RankedFeatures": "Gaussian features in order of importance",
    "Table": "the rows of a table",
    "ThresholdTarget": "a threshold in [0, 1]",
    "TwoGaussians": "two Gaussians",
    "XOR": "four Gaussians labelled by XOR",
}
_LEARNERS = {
    "ERM(AllFunctions)": "ERM over all labelings",
    "ERM(Boxes)": "ERM over boxes",
    "ERM(Conjunctions)": "ERM over conjunctions",
    "ERM(Coordinates)": "ERM over single bits",
    "ERM(Grid)": "ERM over a grid",
    "ERM(Halfspaces)": "ERM over halfspaces",
    "ERM(Intervals)": "ERM over intervals",
    "ERM(PolynomialSigns)": "ERM over signs of polynomials",
    "ERM(Thresholds)": "ERM over thresholds",
    "HardSVM": "Hard-SVM",
    "HeldOut": "Held-out test",
    "HingeMinimizer": "Hinge minimisation",
    "KNN": "k-NN",
    "LeastSquares": "Least squares",
    "Logistic": "Logistic regression",
    "PACBayes": "PAC-Bayes",
    "PickToLearn": "Pick-to-Learn",
    "ReLUNetwork": "ReLU network",
    "SigmoidNetwork": "Sigmoid network",
    "SignNetwork": "Sign network",
    "SoftSVM": "Soft-SVM",
    "held_out": "Held-out test",
    "pac_bayes": "PAC-Bayes",
    "pick_to_learn": "Pick-to-Learn",
    "plain_convnet": "a convolutional network",
}
_KERNELS = {"linear": "linear kernel", "poly": "polynomial kernel", "rbf": "RBF kernel"}
_SYMBOLS = {"lam": "λ", "dim": "d", "gamma": "γ", "eta": "η", "rho": "ρ", "eps": "ε", "delta": "δ"}
_SYMBOLS |= {"hidden": "hidden units", "label_noise": "label noise", "max_bits": "bits"}
#: The parameters of a shipped class that a caption states.
_STATED = ("dim", "margin", "noise", "label_noise", "distance", "classes", "points", "eta")
_STATED_OF_LEARNERS = ("lam", "k", "degree", "kernel", "B", "rho")

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_LABEL = re.compile(rf"(?:^|(?<=[,:] |\w\())({'|'.join(map(re.escape, _LEARNERS))})(?=$|[,:()]| \(| on )")
_SETTING = re.compile(r"(?:^|(?<=[,:] )|(?<=\())(\w+)(?:=| = )")
_ARGUMENT = re.compile(r"(\w+)=(?:(-?\d+\.?\d*(?:e[+-]?\d+)?)|'(\w+)')(?=[,)])")


def power_of_ten(mantissa: float, exponent: int) -> str:
    return f"{mantissa:g}×10{str(exponent).translate(_SUPERSCRIPTS)}".removeprefix("1×")


def readable(name: str) -> str:
    """Put each shipped learner and parameter in a title or a series' name into words.

    >>> readable("LeastSquares(lam=0.5), dim = 2"), readable("Logistic loss")
    ('Least squares (λ = 0.5), d = 2', 'Logistic loss')
    >>> readable("HeldOut(SoftSVM), kernel = rbf, lam = 2e-05, m = 1024")
    'Held-out test (Soft-SVM), RBF kernel, λ = 2×10⁻⁵, m = 1,024'
    """
    named = _LABEL.sub(
        lambda found: _LEARNERS[found[1]] + (" " if name[found.end() :][:1] == "(" else ""), name
    )
    text = _SETTING.sub(lambda found: f"{_SYMBOLS.get(found[1], found[1])} = ", named)
    text = re.sub(r"\bkernel = (\w+)(?=$|[;:)]|, \w+ = )", lambda own: _KERNELS.get(own[1], own[0]), text)
    text = re.sub(r"(?<=\bm = )\d{4,}\b", lambda size: f"{int(size[0]):,}", text)
    return re.sub(r"(?<= )(\d\.?\d{,3})e([+-]\d+)\b", lambda n: power_of_ten(float(n[1]), int(n[2])), text)


def relabelled(name: str, labels: Mapping[str, str] | None) -> str:
    """Put a title or a series' name into words, using the user's `labels` for it or for its parts.

    >>> relabelled("SoftSVM, lam = 0.1", {"SoftSVM": "ours"})
    'ours, λ = 0.1'
    """
    if not labels:
        return readable(name)
    keys = "|".join(re.escape(str(key)) for key in sorted(labels, key=lambda key: -len(str(key))))
    parts = re.split(rf"(?:^|(?<=, ))({keys})(?=$|, )", name)
    return "".join(
        labels.get(part, part) if index % 2 else readable(part) for index, part in enumerate(parts)
    )


def _settings(text: str, stated: tuple[str, ...] | None) -> list[str]:
    """Return the `stated` arguments of a repr that are names or numbers other than 0, in words."""
    given = {key: name or number_text(float(number)) for key, number, name in _ARGUMENT.findall(text)}
    return [
        readable(f"{key} = {value}")
        for key, value in given.items()
        if value != "0" and (stated is None or key in stated)
    ]


def distribution_words(text: str) -> str:
    """Describe a distribution from its repr. A user's class keeps its name and all its numbers.

    >>> distribution_words("BallHalfspace(dim=10, margin=0.1, noise=0.0, profile='even')")
    'a halfspace in the unit ball, d = 10, margin = 0.1'
    """
    name = re.split(r"\(| object at ", text)[0].rpartition(".")[2]
    stated = _STATED if name in _DISTRIBUTIONS else None
    return ", ".join([_DISTRIBUTIONS.get(name, name), *_settings(text, stated)])


def learner_words(label: str, text: str) -> str:
    """Describe a learner from its label and its repr, without repeating what the label states.

    >>> learner_words("SoftSVM(lam=0.5)", "SoftSVM(lam=0.5, kernel='rbf', degree=3)")
    'Soft-SVM (λ = 0.5), RBF kernel'
    """
    tuned = ["λ tuned to m"] if "lam=TunedLam(" in text else []
    # A degree means nothing beside another kernel, and a k that grows is only a factor.
    unused = {"degree": "kernel=" in text and "kernel='poly'" not in text, "k": "(k grows)" in label}
    stated = tuple(key for key in _STATED_OF_LEARNERS if not unused.get(key) and f"{key}=" not in label)
    return ", ".join([readable(label), *tuned, *_settings(text, stated)])
