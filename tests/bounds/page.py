"""The tables of docs/bounds.md, from the bounds' own declarations."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pacexp.studies  # Importing it declares every fact.
from pacexp.bounds import Bound, shipped_bounds
from pacexp.facts import VOCABULARY

PAGE = Path(__file__).parents[2] / "docs" / "bounds.md"

REFERENCE = "With a reference rule"
#: Each heading, with the modules of `pacexp.bounds` whose bounds it lists.
SECTIONS = {
    "Finite classes": ["finite"],
    "VC theory and Rademacher complexity": ["vc", "networks"],
    "Description length, compression and SRM": ["occam", "structural"],
    "Margins and norms": ["margin", "linear_pac_bayes"],
    "Stability, leave-one-out and the perceptron": ["linear_learners"],
    REFERENCE: [],
    "Learners that wrap another": ["held_out"],
    "Lower bounds": ["lower"],
    "Exact laws and limits": ["exact_laws"],
}
#: Each work in the sources of docs/gallery.md, with the bounds that it states or whose argument it gives.
SOURCES = {
    "Anthony and Shawe-Taylor 1993": "vapnik_relative",
    "Bartlett and Mendelson 2002": "rademacher symmetrization margin",
    "Baum and Haussler 1989": "edge_count",
    "Bazinet et al. 2026": "disagreement",
    "Belkin et al. 2020": "min_norm_risk ols_risk",
    "Blumer et al. 1987": "finite_class_zero_error mdl",
    "Blumer et al. 1989": "vc_zero_error",
    "Bousquet and Elisseeff 2002": "stability_sharp stability_sharp_zero_one stability_empirical_sharp",
    "Campi and Garatti 2023": "stable_compression",
    "Clopper and Pearson 1934": "held_out_binomial prior_held_out",
    "Cortes and Vapnik 1995": "leave_one_out",
    "Cover and Hart 1967": "cover_hart knn_limit",
    "Ehrenfeucht et al. 1989": "minimax_realizable",
    "Golowich et al. 2018": "frobenius_margin",
    "Hoeffding 1963": "finite_class finite_class_excess held_out_kl",
    "Jaakkola and Haussler 1999": "leave_one_out_margins leave_one_out_hinge",
    "Langford 2005": "finite_class_binomial occam_binomial occam_kl",
    "Langford and Shawe-Taylor 2002": "pac_bayes shifted_pac_bayes",
    "Leboeuf et al. 2021": "hypergeometric_vc",
    "Littlestone and Warmuth 1986": "compression_binomial",
    "Massart 2000": "massart vc_expected vc_expected_excess vc_mcdiarmid vc_excess",
    "Maurer 2004": "pac_bayes_randomised",
    "Novikoff 1962": "perceptron_updates",
    "Parrado-Hernández et al. 2012": "pac_bayes_learnt_prior",
    "Shalev-Shwartz and Ben-David 2014": "erm_excess vc_markov mdl_textbook srm srm_oracle stability "
    "stability_zero_one stability_tuned stability_empirical nfl_textbook nfl_probability minimax_agnostic "
    "memorize_consistency subgradient_descent stochastic_descent",
    "Vapnik and Chervonenkis 1971": "vc_classic",
    "Waudby-Smith and Ramdas 2024": "held_out_betting",
    "Wolpert 1996": "no_free_lunch nfl_exact nfl_exact_tail",
}
#: Where the other bounds come from.
ORIGINS = {
    "derived here": "reference_rule reference_pac_bayes",
    "derived here from `leave_one_out_hinge`": "stability_halved",
    "a change of measure and Markov's inequality on the moment bound of Maurer 2004": "pac_bayes_draw",
    "follows from Hastie et al., The Elements of Statistical Learning, §2.9": "knn_noise_floor",
    "a direct calculation": "knn_constant_eta memorize_exact",
    "folklore": "ols_training_risk",
}
NO_FORMULAS = ("Bound", "bound", "least_of", "shipped_bounds")
#: Facts that are worth knowing, though perhaps no shipped bound reads them.
GENERAL = [
    *("bayes_risk", "best_risk", "converged", "distribution", "excess_risk", "gap", "hypothesis_class"),
    *("learner", "margin", "mean_sq_norm", "model", "radius", "realizable", "test_risk", "train_margins"),
    *("train_scores", "tuned_lam", "tuned_lam_sharp", "unit_norm_risk", "vc_dim", "x", "y"),
    *("linear_rademacher_complexity", "one_sided_sup_gap", "random_signs"),
]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(re.sub(r"([|*])", r"\\\1", " ".join(cell.split())) for cell in cells) + " |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def source(bound: Bound) -> str:
    return next((work for work, names in (SOURCES | ORIGINS).items() if bound.name in names.split()), "")


def bound_row(bound: Bound) -> list[str]:
    reads = ", ".join(f"`{name}`" for name in bound.reads if name not in ("m", "delta"))
    return [f"`{bound.name}`", bound.mode, bound.loss, bound.quantity, bound.statement, reads, source(bound)]


def bounds_tables() -> str:
    headings = {module: heading for heading, modules in SECTIONS.items() for module in modules}
    sections: dict[str, list[Bound]] = {heading: [] for heading in SECTIONS}
    for bound in shipped_bounds().values():
        heading = headings.get(bound.formula.__module__.rpartition(".")[2], "Others")
        sections.setdefault(REFERENCE if "unseen_size" in bound.reads else heading, []).append(bound)
    columns = ["Name", "Mode", "Loss", "Quantity", "Statement and assumptions", "Needs", "Source"]
    return "\n\n".join(
        f"### {name}\n\n{table(columns, map(bound_row, own))}" for name, own in sections.items()
    )


def formulas_table() -> str:
    def row(formula: Callable[..., object]) -> list[str]:
        arguments = ", ".join(inspect.signature(formula).parameters)
        return [f"`{formula.__name__}({arguments})`", (inspect.getdoc(formula) or "").partition("\n")[0]]

    public = [getattr(pacexp.bounds, name) for name in pacexp.bounds.__all__ if name not in NO_FORMULAS]
    return table(["Function", "What it does"], map(row, sorted(public, key=lambda each: each.__module__)))


def facts_tables() -> str:
    names = sorted({*GENERAL, *(name for bound in shipped_bounds().values() for name in bound.reads)})
    parts = []
    for heading, observed in [("Known before the data", False), ("Observed in each trial", True)]:
        rows = [
            (f"`{name}`", VOCABULARY[name].meaning) for name in names if VOCABULARY[name].observed == observed
        ]
        parts.append(f"### {heading}\n\n{table(['Fact', 'Meaning'], rows)}")
    return "\n\n".join(parts)


def regenerated(page: str) -> str:
    for name, content in {
        "bounds": bounds_tables(),
        "formulas": formulas_table(),
        "facts": facts_tables(),
    }.items():
        start, end = f"<!-- {name}: generated -->", f"<!-- {name}: end -->"
        page = f"{page[: page.index(start)]}{start}\n\n{content}\n\n{page[page.index(end) :]}"
    return page
