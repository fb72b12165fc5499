"""A run that another version began goes on with the config that it stored."""

import json

import pytest

from pacexp import InputError
from pacexp.cli.resuming import FREE_KEYS, resumed_config
from pacexp.store.folder import read_record, source_digest

OLD_NAME, NEW_NAME = "pacexp.protocols.deep.weight_count", "pacexp.certificates.deep.weight_count"
STORED = {"bounds": [OLD_NAME], "learner": {"_target_": "pacexp.reading.read_table", "tol": 0.1, "gone": 1}}
TODAY = {
    "bounds": [NEW_NAME],
    "learner": {"_target_": "pacexp.data.reading.read_table", "tol": 0.2, "new": 1},
}


def resume(folder, written=(), **more):
    record = {"format_version": 1, "finished": False, "config": STORED} | more
    (folder / "run.json").write_text(json.dumps(record))
    return resumed_config(folder, read_record(folder), TODAY | dict.fromkeys(FREE_KEYS), written)


def test_moved_names_are_followed_and_changed_defaults_keep_their_stored_values(tmp_path, capsys):
    config = resume(tmp_path)
    assert config["bounds"] == [NEW_NAME]
    assert config["learner"] == {"_target_": "pacexp.data.reading.read_table", "tol": 0.1}
    assert "computed again" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"written": ["tol"]}, {"source_digest": source_digest()}])
def test_a_change_that_no_upgrade_explains_is_refused(options, tmp_path):
    with pytest.raises(InputError, match=r"learner.tol was 0.1, and is now 0.2"):
        resume(tmp_path, **options)
