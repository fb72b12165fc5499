import shutil
import subprocess
from dataclasses import replace

import pandas as pd
import pytest

from pacexp import InputError, learning_curve
from pacexp.bounds import shipped_bounds
from pacexp.distributions import TwoGaussians
from pacexp.learners import LeastSquares
from pacexp.report.latex import escaped

LABELS = [r"[1] a_b & 5% \input{x}", "*$x^2$ <~#> δ"]


@pytest.fixture(scope="module")
def result():
    return learning_curve(
        TwoGaussians(), dict.fromkeys(LABELS, LeastSquares()), range(8, 21), 2, losses=["zero_one", "squared"]
    )


def test_it_has_every_row_and_users_text_stays_text(result):
    latex = result.to_latex()
    rows = [line.split(" & ") for line in latex.splitlines() if line.endswith(r"\\")]
    risks = result.where(loss="zero_one", quantity="test_risk").summary
    assert sorted(row[3] for row in rows[1:27]) == sorted(f"{mean:.4f}" for mean in risks["mean"])
    assert rows[1][0] == r"{[}1{]} a\_b \& 5\% \textbackslash{}input\{x\}"
    assert latex.isascii()


def rows_of(latex):
    return [line.removesuffix(r" \\").split(" & ") for line in latex.splitlines() if line.endswith(r"\\")]


def test_each_bound_has_its_title_and_the_terminals_columns_are_left_out(result):
    headings = ["learner", "m", "empirical risk", "test risk", "Bayes risk", "VC, classic"]
    assert rows_of(result.to_latex())[0][:6] == headings
    assert not {"audit", "which", "textbook", "tightest"} & set(rows_of(result.to_latex())[0])


def test_the_columns_spread_digits_caption_and_label_are_the_users(result):
    one = result.where(learner=LABELS[0])
    quantities = ["bound/vc_classic", "test_risk"]
    latex = one.to_latex(quantities=quantities, spread="stderr", digits=3, caption="$L_D$", label="tab:a")
    expected = [["m", "VC, classic", "test risk"]]
    for m, trials in one.trials.groupby("m"):
        columns = [trials[f"zero_one/{name}"] for name in quantities]
        expected.append([str(m), *(rf"{each.mean():.3f} $\pm$ {each.sem():.3f}" for each in columns)])
    assert rows_of(latex) == expected
    assert "\\caption{$L_D$}\n\\label{tab:a}" in latex


def test_several_tables_have_captions_and_labels_that_differ(result):
    latex = result.to_latex(quantities="test_risk", caption="5%", label="t")
    assert "\\caption{5\\% (0-1 loss)}\n\\label{t}" in latex
    assert "\\caption{5\\% (squared loss)}\n\\label{t-2}" in latex


def test_a_refuted_bound_says_so(result):
    refuted = replace(result, audit=result.audit.assign(verdict="violated"))
    assert rows_of(refuted.to_latex(quantities="bound/vc_classic"))[0][-1] == "VC, classic, violated"


def test_a_certificate_and_one_trials_bound_are_rounded_up(result):
    table = pd.DataFrame({"rows": [9], "delta": 0.001, "upper": 0.1201, "risk": 0.1201, "risk_stderr": 0.01})
    latex = replace(result, tables={"own": table}).to_latex("own", digits=2, spread="stderr")
    assert rows_of(latex)[1] == ["9", "0.001", "0.13", r"0.12 $\pm$ 0.01"]
    single = replace(result, summary=result.summary.assign(mean=0.1201, trials=1))
    latex = single.to_latex(quantities=["test_risk", "bound/vc_classic"], digits=2)
    assert rows_of(latex)[1][-2:] == ["0.12", "0.13"]


@pytest.mark.parametrize(
    "options",
    [{"quantities": ["risk"]}, {"quantities": []}, {"spread": "sd"}, {"digits": -1}, {"label": "a}"}],
)
def test_a_wrong_option_is_refused_by_name(result, options):
    with pytest.raises(InputError, match=next(iter(options))):
        result.to_latex(**options)


def test_every_bounds_title_needs_no_package():
    assert [each.title for each in shipped_bounds().values() if not escaped(each.title).isascii()] == []


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_sets_it(result, tmp_path):
    titles = "\n\n".join(escaped(each.title) for each in shipped_bounds().values())
    tables = result.to_latex() + result.to_latex(spread="stderr", caption="5% of a_b & δ", label="tab:a_b")
    tables += result.to_latex(
        quantities="bound/vc_classic", digits=1, caption=r"$L_D$, \emph{as} in \ref{tab:a_b}"
    )
    body = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}{titles}"
    (tmp_path / "paper.tex").write_text(body + "\n\\end{document}")
    done = subprocess.run(
        ["pdflatex", "-draftmode", "-halt-on-error", "paper"], cwd=tmp_path, input=b"", capture_output=True
    )
    assert done.returncode == 0, done.stdout[-800:]
