"""`evaluator_sha` changes when results can, and only then."""

import json
import runpy

import pytest

import rainier_ab as ab
from rainier_ab.experiments import run_card
from rainier_ab.experiments.catalog import load_experiment
from rainier_ab.experiments.run_card import SCORING_VERSION, evaluator_sha
from rainier_ab.scoring import rewards
from rainier_ab_tests.stored.outputs import STORED, outputs


def test_results_are_those_stored_for_this_scoring_version(tmp_path):
    """If this fails and the change is meant, it is a new version: see `outputs.py`."""
    assert outputs(tmp_path) == {
        name: pytest.approx(value, rel=1e-7, abs=1e-10) if isinstance(value, float) else value
        for name, value in json.loads(STORED.read_text()).items()
    }


def test_a_new_version_changes_it(empty, monkeypatch):
    experiment = load_experiment(empty, "layer-weights")
    before = evaluator_sha(experiment)
    monkeypatch.setattr(run_card, "SCORING_VERSION", SCORING_VERSION + 1)
    assert evaluator_sha(experiment) != before


def test_a_plugins_code_changes_it_and_its_comments_do_not(empty, monkeypatch, tmp_path):
    monkeypatch.setattr(rewards, "_REGISTERED", dict(rewards._registry()))

    def sha(text):
        (path := tmp_path / "plugin.py").write_text(text)
        ab.register("mine", "equity")(runpy.run_path(str(path))["reward"])
        return evaluator_sha(load_experiment(empty, "layer-weights"))

    shipped = evaluator_sha(load_experiment(empty, "layer-weights"))
    plain = sha("def reward(equity):\n    return 1\n")
    assert sha("# Mine.\ndef reward( equity ):\n\n    return 1  # Always.\n") == plain
    assert len({plain, sha("def reward(equity):\n    return 2\n"), shipped}) == 3
