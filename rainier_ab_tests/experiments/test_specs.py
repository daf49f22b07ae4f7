import pytest

import rainier_ab as ab
from rainier_ab.experiments.catalog import load_experiment
from rainier_ab_tests.support import CHECKOUT, write_spec

SPEC = """\
id: a
status: active
layer: layer_weights
challengers:
  - {id: one, override: {layer_weight_pattern: 0.5}}
primary: sharpe
"""
ONE = "{layer_weight_pattern: 0.5}}"


def load(workspace, text):
    (workspace.experiments / "a.yaml").write_text(text)
    return load_experiment(workspace, "a")


@pytest.mark.parametrize(
    ("text", "line", "key", "named"),
    [
        (SPEC.replace("primary", "primery"), 6, "primery", "'primary'"),
        (SPEC.replace("override", "overide"), 5, "challengers.0.overide", "'override'"),
        (SPEC + "gate:\n  alfa: 0.1", 8, "gate.alfa", "'alpha'"),
        (
            SPEC.replace("_pattern", "_moneyflow"),
            5,
            "challengers.0.override.layer_weight_moneyflow",
            "'layer_weight_money_flow'",
        ),
        (
            SPEC.replace("layer_weight_pattern: 0.5", "swing_lookback: 3"),
            5,
            "challengers.0.override.swing_lookback",
            "",
        ),
        (
            SPEC.replace("layer_weights", "pattern_weights").replace(
                "layer_weight_pattern", "pattern_weights.bul_flag"
            ),
            5,
            "challengers.0.override.pattern_weights.bul_flag",
            "'bull_flag'",
        ),
        (SPEC.replace("layer_weights", "weights"), 3, "layer.0", "'weights'"),
        (SPEC.replace("0.5", "0.65"), 5, "challengers.0.override", "'champion'"),
        (SPEC.replace(ONE, "{}}"), 5, "challengers.0.override", "'champion'"),
        (
            SPEC.replace(ONE, ONE + "\n  - {id: two, override: {layer_weight_pattern: 5e-1}}"),
            6,
            "challengers.1.override",
            "'one'",
        ),
        (
            SPEC.replace(ONE, ONE + "\n  - {id: one, override: {layer_weight_pattern: 0.4}}"),
            6,
            "challengers.1",
            "",
        ),
        (SPEC.replace("id: one", "id: champion"), 5, "challengers.0", ""),
        (
            SPEC.replace("layer_weights", "momentum").replace(
                "layer_weight_pattern: 0.5", "momentum_lookback: 9"
            ),
            5,
            "challengers.0.override",
            "",
        ),
        (SPEC.replace("0.5", "yes"), 5, "challengers.0.override.layer_weight_pattern", ""),
        (SPEC.replace("0.5", ".nan"), 5, "challengers.0.override.layer_weight_pattern", ""),
        (SPEC.replace("0.5", "nan"), 5, "challengers.0.override.layer_weight_pattern", ""),
        (SPEC.replace("0.5", ""), 5, "challengers.0.override.layer_weight_pattern", ""),
        (SPEC.replace("0.5", "-1"), 5, "challengers.0.override.layer_weight_pattern", ""),
        (SPEC + "primary: calmar", 7, None, ""),
        (SPEC + "---\nid: b", 8, None, ""),
        (SPEC.replace("sharpe", "sharp"), 6, "primary", "'sharpe'"),
        (SPEC.replace("sharpe", "profit_factor"), 6, "primary", "'trades'"),
        (
            SPEC + "guardrails: [{reward: turnover, threshold: 1, worse_by: 1}]",
            7,
            "guardrails.0",
            "",
        ),
        (SPEC + "guardrails: [{reward: max_drawdown, threshold: 20}]", 7, "guardrails.0", "0.20"),
        (SPEC.replace("sharpe", "calmar") + "gate: {adjust_for_market: true}", 7, "gate", ""),
        (SPEC + "champion: champ.yaml", 7, "champion", "'champion.yaml'"),
        (SPEC.replace("active", "paused"), 2, "status", "'retired'"),
        (SPEC.replace("id: one", "id: ../x"), 5, "challengers.0.id", ""),
        (SPEC + "horizon: 21", 7, "horizon", ""),
        (
            SPEC + "window: {train: 2025-01-02..2025-06-30, embargo_days: 4}",
            7,
            "window.embargo_days",
            "",
        ),
        (
            SPEC + "window: {train: 2025-01-02..2025-06-30, holdout: 2025-06-30..2025-09-30}",
            7,
            "window",
            "",
        ),
        (SPEC + "window: {train: 2025-06-30..2025-01-02}", 7, "window.train", ""),
        (SPEC + "window: {train: 2025-06-30}", 7, "window.train", ""),
        (SPEC + "window: {holdout: 2025-01-02..2025-06-30}", 7, "window", ""),
        (SPEC + "grid: {layer_weight_sector: 0.3}", 7, "grid.layer_weight_sector", ""),
        (SPEC + "grid: {layer_weight_sector: [0.3, 0.30]}", 7, "grid.layer_weight_sector", ""),
        (
            SPEC
            + "grid: {layer_weight_sector: "
            + str([*range(300)])
            + ", layer_weight_pattern: "
            + str([*range(300)])
            + "}",
            7,
            "grid",
            "50,000",
        ),
        (
            "id: a\nlayer: momentum\ngrid: {momentum_lookback: [5, 10]}",
            3,
            "grid.momentum_lookback",
            "",
        ),
        ("id: a\nlayer: layer_weights\n", 1, "challengers", ""),
        (SPEC + "note: " + "[" * 40 + "]" * 40, 7, None, ""),
        (SPEC.replace("status: ", "status:\N{NO-BREAK SPACE}"), 3, None, "no-break space"),
        (f"```yaml\n{SPEC}```", 1, None, "```"),
        (SPEC + "\tnote: x", 7, None, ""),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_mistake_is_refused_at_its_line(empty, text, line, key, named):
    with pytest.raises(ab.InvalidFileError, match=rf"^experiments/a\.yaml:{line}: ") as raised:
        load(empty, text)
    assert (raised.value.line, raised.value.key) == (line, key)
    assert named in str(raised.value)


def test_yamls_traps_are_read_as_meant(empty):
    text = "id: a\nlayer: [layer_weights, basket_size]\nchallengers:\n"
    text += "  - {id: no, override: {layer_weight_sector: 1e-2, basket_size: 010}}\n"
    text += "  - {id: 1.10, override: {layer_weight_sector: '0.3'}}"
    first, second = load(empty, text).challengers
    assert (first.id, first.settings.layer_weight_sector, first.settings.basket_size) == (
        "no",
        0.01,
        10,
    )
    assert (second.id, second.settings.layer_weight_sector) == ("1.10", 0.3)


def test_a_grid_is_every_combination_and_says_which_is_the_champion(empty):
    grid = {"layer_weight_sector": [0.1, 0.2], "pattern_weights": {"hs_top": [0.8, 0.9]}}
    spec = write_spec(
        empty, layer=["layer_weights", "pattern_weights"], challengers=None, grid=grid
    )
    experiment = load_experiment(empty, spec)
    assert {each.id: each.stated for each in experiment.challengers} == {
        "grid_0.1_0.9": {"pattern_weights": {"hs_top": 0.9}},
        "grid_0.2_0.8": {"layer_weight_sector": 0.2},
        "grid_0.2_0.9": {"layer_weight_sector": 0.2, "pattern_weights": {"hs_top": 0.9}},
    }
    assert "grid_0.1_0.8 is champion" in experiment.notes[0]


def test_active_experiments_on_one_champion_may_not_share_a_setting(empty):
    (empty.experiments / "broken.yaml").write_text("id: [")
    write_spec(empty, "draft")
    write_spec(empty, "elsewhere", status="active", champion="exact-case.yaml")
    write_spec(empty, "other-layer", status="active", layer="detection")
    assert load(empty, SPEC).id == "a"
    write_spec(empty, "rival", status="active", layer=["layer_weight_sector"])
    with pytest.raises(ab.InvalidFileError, match=r"rival.*layer_weight_sector"):
        load(empty, SPEC)
    assert load_experiment(empty, "draft").id == "draft"


def test_two_files_may_not_share_an_id(empty):
    (empty.experiments / "copy.yaml").write_text(SPEC)
    with pytest.raises(ab.InvalidFileError, match=r"copy\.yaml"):
        load(empty, SPEC)


def test_a_champion_takes_dotted_and_nested_settings_and_no_unknown_one(empty):
    path = empty.champions / "champion.yaml"
    path.write_text(
        "version: 3\nscore: {sharpe: 9}\npattern_weights.m_top: 0.5\npattern_weights: {hs_top: 0.1}"
    )
    assert load(empty, SPEC).champion.candidate.stated == {
        "pattern_weights": {"m_top": 0.5, "hs_top": 0.1}
    }
    path.write_text("version: 3\nswing_lookbak: 4")
    with pytest.raises(ab.InvalidFileError, match=r"champion\.yaml:2: .* 'swing_lookback'"):
        load(empty, SPEC)


def test_the_checkout_has_the_examples_that_init_writes_and_they_are_drafts(empty):
    for path in empty.experiments.glob("*.yaml"):
        assert (CHECKOUT / "experiments" / path.name).exists()
        assert load_experiment(empty, path).spec.status == "draft"
