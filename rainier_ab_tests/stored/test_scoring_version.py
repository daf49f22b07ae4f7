"""`evaluator_sha` changes when results can, and only then."""

import json
import runpy

import pytest

from rainier_ab.experiments import run_card
from rainier_ab.experiments.run_card import SCORING_VERSION, scoring_sha
from rainier_ab_tests.stored.outputs import STORED, outputs


def test_results_are_those_stored_for_this_scoring_version(tmp_path):
    """If this fails and the change is meant, it is a new version: see `outputs.py`."""
    assert outputs(tmp_path) == {
        name: pytest.approx(value, rel=1e-7, abs=1e-10) if isinstance(value, float) else value
        for name, value in json.loads(STORED.read_text()).items()
    }


def test_a_new_version_changes_it(monkeypatch):
    before = scoring_sha()
    monkeypatch.setattr(run_card, "SCORING_VERSION", SCORING_VERSION + 1)
    assert scoring_sha() != before


def test_a_plugins_code_changes_it_and_its_comments_do_not(tmp_path):
    def sha(text):
        (path := tmp_path / "plugin.py").write_text(text)
        return scoring_sha([runpy.run_path(str(path))["reward"]])

    plain = sha("def reward(equity):\n    return 1\n")
    assert sha("# Mine.\ndef reward( equity ):\n\n    return 1  # Always.\n") == plain
    assert len({plain, sha("def reward(equity):\n    return 2\n"), scoring_sha()}) == 3
