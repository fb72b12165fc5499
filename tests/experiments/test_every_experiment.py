"""Every experiment runs, small, draws its figures and violates no bound."""

from pathlib import Path

import pytest
import yaml

from pacexp.cli.catalogue import options

SMALL = yaml.safe_load(Path(__file__).with_name("small_runs.yaml").read_bytes())


@pytest.mark.draws
@pytest.mark.parametrize("exp", options("exp", []))
def test_an_experiment_runs(exp, run_exp, tmp_path):
    result = run_exp(f"+exp={exp}", *SMALL[exp].split())
    assert result.finished
    assert len(result.summary) or result.tables
    assert list(tmp_path.glob("*/figures/*.png"))
    assert list(tmp_path.glob("*/report.html"))
    verdicts = result.audit["verdict"]
    assert exp == "refute" or "violated" not in set(verdicts)
    # With fewer trials the audit tests no mean, and even a bound of −1 would pass.
    assert (result.audit.loc[verdicts != "not_applicable", "trials"] >= 30).all()
