from datetime import date

import pytest
from scipy import stats

import rainier_ab as ab
from rainier_ab.candidates.screener.type import Screener
from rainier_ab.experiments import judge
from rainier_ab.experiments.holdout import sealed_holdouts
from rainier_ab.window import Window
from rainier_ab_tests.experiments.markets import WINDOW, revise_prices
from rainier_ab_tests.support import copy_workspace, write_spec


def weights(**pattern_weights):
    return [
        {"id": name, "override": {"layer_weight_pattern": weight}}
        for name, weight in pattern_weights.items()
    ]


def judged(workspace, name="trial", **keys):
    spec = write_spec(workspace, name, **{"window": WINDOW, "guardrails": []} | keys)
    return {verdict.candidate_id: verdict for verdict in ab.judge(workspace, spec).verdicts}


def looks(workspace):
    return (ab.show(workspace, "ledger").action == "look").sum()


def test_one_finalist_is_tested_and_the_others_stay_hidden(planted, cli):
    printed = cli(
        planted, "judge", write_spec(planted, window=WINDOW, guardrails=[]), "--format", "json"
    ).json
    hidden, finalist = printed["verdicts"]
    assert (finalist["candidate_id"], finalist["verdict"], finalist["test"]) == (
        "mf80",
        "promote",
        "paired_t",
    )
    assert (hidden["verdict"], hidden["p_value"]) == ("inconclusive", None)
    assert [card["candidate_id"] for card in printed["scorecards"]] == ["champion", "mf80"]
    assert set(
        ab.show(planted, "registry").query("kind == 'score' and stage == 'holdout'").candidate_id
    ) == {"champion", "mf80"}

    on_holdout = write_spec(planted, "plain", window={"train": WINDOW["holdout"]})
    theirs, ours = (
        ab.outcomes(planted, on_holdout, name).equity.returns for name in ("champion", "mf80")
    )
    expected = stats.ttest_rel(ours * theirs.std() / ours.std(), theirs, alternative="greater")
    assert finalist["p_value"] == pytest.approx(expected.pvalue)
    interval = stats.ttest_rel(ours * theirs.std() / ours.std(), theirs).confidence_interval()
    assert finalist["edge"]["interval"] == pytest.approx([252 * end for end in interval])


@pytest.mark.parametrize(
    ("keys", "verdict", "words"),
    [
        (
            {"challengers": weights(a=50), "primary": "total_return"},
            "reject",
            "against the champion's",
        ),
        (
            {"guardrails": [{"reward": "turnover", "threshold": 0.01}]},
            "reject",
            "must be at most 0.010",
        ),
        (
            {"guardrails": [{"reward": "sharpe", "threshold": 99, "each_regime": True}]},
            "reject",
            "markets is",
        ),
        ({"gate": {"margin": 99}}, "inconclusive", "by more than 99"),
        ({"gate": {"alpha": 1e-90}}, "inconclusive", "more sessions"),
        (
            {
                "layer": "thresholds",
                "challengers": [{"id": "a", "override": {"buy_threshold": 0.7}}],
            },
            "inconclusive",
            "nothing to test",
        ),
        ({"primary": "hit_rate"}, "promote", "paired bootstrap"),
        ({"gate": {"adjust_for_market": True, "stratify_by_regime": True}}, "promote", "t-test"),
    ],
)
def test_each_condition_decides(planted, keys, verdict, words):
    found = next(each for each in judged(planted, **keys).values() if each.test)
    assert found.verdict == verdict
    assert words in found.reason


def test_the_look_is_entered_before_any_holdout_result(planted, monkeypatch):
    def crash(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(judge, "weigh", crash)
    with pytest.raises(KeyboardInterrupt):
        judged(planted)
    assert looks(planted) == 1


def test_judging_again_is_the_same_look_after_a_rename_or_a_correction(planted):
    first = judged(planted)
    rows = len(ab.show(planted, "registry"))
    assert judged(planted) == first
    assert len(ab.show(planted, "registry")) == rows
    assert judged(planted, "renamed") == first
    revise_prices(planted, lambda rows: 1 + rows.index % 5 / 500, "2025-10-01")
    assert judged(planted)["mf80"].p_value not in (None, first["mf80"].p_value)
    assert looks(planted) == 1


def test_a_correction_before_the_holdouts_warm_up_is_judged_anew(real):
    window = {"train": "2014-09-02..2017-06-30", "holdout": "2017-07-03..2017-12-29"}
    before = ab.judge(real, write_spec(real, window=window, tuned=False))
    revise_prices(real, lambda rows: 1 + rows.index % 5 / 50, "2014-10-01", "2014-10-31")
    after = ab.judge(real, "trial")
    assert after.corpus_hash == before.corpus_hash
    assert after.verdicts[0].edge != before.verdicts[0].edge


@pytest.mark.parametrize(
    "keys",
    [
        {"gate": {"alpha": 0.2}},
        {"gate": {"looks": 2}},
        {"horizon": 10},
        {"primary": "sortino"},
        {"tuned": False},
    ],
)
def test_rules_cannot_be_changed_after_the_look(planted, keys):
    judged(planted)
    with pytest.raises(ab.RainierError, match="Rules chosen after seeing it"):
        judged(planted, **keys)
    assert "`judge` will refuse" in ab.run(planted, "trial").warnings[-1]


def test_a_spent_holdout_leaves_only_the_shadow_but_other_layers_keep_theirs(planted):
    ab.run(
        planted,
        write_spec(planted, "waiting", window=WINDOW, guardrails=[], challengers=weights(a=0.02)),
    )
    judged(planted)
    for name, keys in [("waiting", {}), ("greedy", {"gate": {"looks": 5}})]:
        verdict = judged(planted, name, challengers=weights(a=0.02), **keys)["a"]
        assert (verdict.verdict, verdict.p_value) == ("inconclusive", None)
        assert "Only the paper shadow" in verdict.reason
    assert looks(planted) == 1
    assert judged(
        planted, "swings", layer="detection", challengers=None, grid={"swing_lookback": [3]}
    )["grid_3"].test


def test_looks_set_in_advance_share_the_days_and_the_alpha(planted):
    rounds = [
        judged(planted, challengers=weights(a=weight), gate={"looks": stated})["a"]
        for weight, stated in [(0.01, 2), (0.02, 1), (0.03, 2)]
    ]
    assert [verdict.level for verdict in rounds] == [0.025, 0.025, None]


def test_a_finalist_gets_no_second_try_on_the_same_days_under_looser_rules(planted):
    strict = [{"reward": "turnover", "threshold": 0.01}]
    assert judged(planted, gate={"looks": 2}, guardrails=strict)["mf80"].verdict == "reject"
    again = [
        {"id": "mf80", "override": {"layer_weight_money_flow": 0.8, "layer_weight_pattern": 0.1}}
    ]
    verdict = judged(planted, challengers=again + weights(dummy=0.651), gate={"looks": 2})["mf80"]
    assert "Only the paper shadow" in verdict.reason
    assert judged(planted, challengers=weights(a=0.01), gate={"alpha": 0.5})["a"].level == 0.025


def test_each_further_holdout_halves_the_level(planted):
    holdouts = ["2025-03-03..2025-05-30", "2025-06-02..2025-08-29", "2025-09-02..2025-12-31"]
    windows = [{"train": "2024-10-21..2025-02-28", "holdout": holdout} for holdout in holdouts]
    assert [judged(planted, window=each)["mf80"].level for each in windows] == [0.05, 0.025, 0.0125]


def test_deleting_a_loser_is_the_same_look(planted):
    first = judged(planted, challengers=weights(a=0.01, b=5))
    assert judged(planted, challengers=weights(a=0.01)) == {"a": first["a"]}


def test_one_weight_spends_the_holdout_of_its_whole_layer(planted):
    judged(planted, layer="layer_weight_pattern", challengers=weights(a=0.01))
    other = {
        "layer": "layer_weight_sector",
        "challengers": None,
        "grid": {"layer_weight_sector": [0]},
    }
    assert "Only the paper shadow" in judged(planted, "other", **other)["grid_0"].reason


@pytest.mark.parametrize("command", [ab.run, ab.judge])
def test_weights_tried_by_editing_a_champion_file_count_as_seen(planted, command):
    window = WINDOW if command is ab.judge else {"train": WINDOW["holdout"]}
    (planted.champions / "try.yaml").write_text("layer_weight_pattern: 0.1")
    keys = {
        "champion": "try.yaml",
        "layer": "basket",
        "challengers": None,
        "grid": {"basket_size": [3]},
    }
    command(planted, write_spec(planted, "peek", window=window, **keys))
    assert "Only the paper shadow" in judged(planted)["mf80"].reason


@pytest.mark.parametrize(
    ("holdout", "primary", "verdict"),
    [
        ("2015-11-02..2016-02-11", "hit_rate", "inconclusive"),
        ("2016-04-01..2016-08-31", "sharpe", "inconclusive"),
    ],
)
def test_a_champion_in_cash_is_neither_beaten_for_free_nor_a_bar_to_all(
    real, holdout, primary, verdict
):
    found = judged(
        real,
        champion="exact-case.yaml",
        layer="casing",
        challengers=[{"id": "a", "override": {"normalize_long_short_casing": True}}],
        primary=primary,
        guardrails=None,
        window={"train": "2014-09-02..2015-10-30", "holdout": holdout},
    )["a"]
    assert (found.verdict, found.gain is None) == (verdict, primary == "hit_rate")


def test_the_benchmarks_bars_alone_do_not_complete_a_holdout(planted, tmp_path):
    days = planted.calendar.sessions(Window(date(2026, 1, 2), date(2026, 1, 30)))
    (tmp_path / "SPY.csv").write_text("date,close\n" + "".join(f"{day},100\n" for day in days))
    ab.ingest(planted, tmp_path / "SPY.csv")
    with pytest.raises(ab.RainierError, match="lack prices for most names, from 2026-01-02"):
        judged(planted, window=WINDOW | {"holdout": "2025-09-02..2026-01-30"})
    assert looks(planted) == 0


def test_days_revealed_by_an_earlier_run_are_no_evidence(planted):
    ab.run(
        planted,
        write_spec(
            planted, "peek", challengers=weights(a=0.3), window={"train": "2025-06-02..2025-09-30"}
        ),
    )
    forewarned = ab.run(planted, write_spec(planted, window=WINDOW)).warnings
    result = ab.judge(planted, "trial")
    assert result.scorecards[0].window == "2025-10-01..2025-12-31"
    assert "The rest had been seen, in peek" in result.warnings[0]
    assert result.warnings[0] in forewarned
    assert repr(result).startswith("mf80: ") and len(repr(result)) < 2_000


def test_a_peek_at_a_challenger_spoils_its_holdout_even_after_it_was_defined(planted):
    ab.run(planted, write_spec(planted, window=WINDOW, guardrails=[]))
    peek = ab.run(planted, write_spec(planted, "peek", window={"train": WINDOW["holdout"]}))
    assert "unopened holdout of trial" in " ".join(peek.warnings)
    assert "Only the paper shadow" in judged(planted)["mf80"].reason


def test_a_later_peek_at_other_challengers_does_not(planted):
    ab.run(planted, write_spec(planted, window=WINDOW, guardrails=[]))
    ab.run(
        planted,
        write_spec(
            planted, "peek", challengers=weights(a=0.3), window={"train": WINDOW["holdout"]}
        ),
    )
    assert judged(planted)["mf80"].verdict == "promote"


def test_a_peek_cannot_choose_among_experiments_that_wait(planted):
    for name, weight in [("older", 0.01), ("newer", 0.02)]:
        keys = {"window": WINDOW, "guardrails": [], "challengers": weights(a=weight)}
        ab.run(planted, write_spec(planted, name, **keys))
    peek = {"window": {"train": WINDOW["holdout"]}, "challengers": weights(a=0.0101, b=0.0201)}
    ab.run(planted, write_spec(planted, "peek", **peek))
    assert "by peek: 0 usable days" in ab.judge(planted, "older").verdicts[0].reason
    assert ab.judge(planted, "newer").verdicts[0].test


@pytest.mark.parametrize("command", [ab.run, ab.judge])
def test_a_finalist_that_was_seen_as_a_champion_has_no_holdout(planted, command):
    ab.run(planted, write_spec(planted, window=WINDOW, guardrails=[]))
    (planted.champions / "try.yaml").write_text(
        "layer_weight_money_flow: 0.8\nlayer_weight_pattern: 0.1"
    )
    window = WINDOW if command is ab.judge else {"train": WINDOW["holdout"]}
    keys = {"champion": "try.yaml", "layer": "basket", "grid": {"basket_size": [3]}}
    command(planted, write_spec(planted, "peek", window=window, challengers=None, **keys))
    assert "Only the paper shadow" in judged(planted)["mf80"].reason


def test_untuned_challengers_are_pooled_with_deleted_ones_counted(workspace, tmp_path):
    alone = copy_workspace(workspace, tmp_path / "alone")
    many = weights(a=0.3, b=0.01, c=0.05, d=5, e=0.15, f=0.5)
    ab.run(workspace, write_spec(workspace, window=WINDOW, tuned=False, challengers=many))
    few, pruned = (judged(each, tuned=False, challengers=many[:2]) for each in (alone, workspace))
    assert {verdict.test for verdict in [*few.values(), *pruned.values()]} == {"sign_flip"}
    assert pruned["a"].p_value > few["a"].p_value
    assert pruned["a"].holdout_p_value == few["a"].holdout_p_value


@pytest.mark.parametrize(
    "earlier", [{"challengers": weights(a=0.3)}, {"horizon": 10}, {"tuned": True}]
)
def test_the_ledger_overrules_a_claim_of_being_untuned(planted, earlier):
    ab.run(planted, write_spec(planted, "earlier", window=WINDOW, **earlier))
    result = ab.judge(planted, write_spec(planted, window=WINDOW, tuned=False))
    assert [verdict.test for verdict in result.verdicts if verdict.test] == ["paired_t"]
    assert "tuned: false" in result.warnings[0]


def test_days_that_a_model_may_remember_are_no_evidence(planted, monkeypatch):
    monkeypatch.setattr(Screener, "hindsight_until", lambda self, settings: date.max)
    assert "may remember" in judged(planted)["mf80"].reason
    monkeypatch.setattr(Screener, "hindsight_until", lambda self, settings: date(2025, 9, 15))
    result = ab.judge(planted, write_spec(planted, window=WINDOW, tuned=False))
    assert (result.scorecards[0].window, len(result.scorecards)) == ("2025-09-16..2025-12-31", 2)


@pytest.mark.parametrize(
    ("holdout", "message"),
    [(None, "no holdout"), ("2025-09-02..2026-01-30", "ingest the rest first")],
)
def test_an_absent_or_unfinished_holdout_is_not_opened(planted, holdout, message):
    with pytest.raises(ab.RainierError, match=message):
        judged(planted, window=WINDOW | {"holdout": holdout})
    assert looks(planted) == 0


def test_a_holdout_is_sealed_until_it_is_judged(planted):
    write_spec(planted, status="active", window=WINDOW)
    assert {name: str(window) for name, window in sealed_holdouts(planted).items()} == {
        "trial": WINDOW["holdout"]
    }
    write_spec(planted, status="active", window=WINDOW, horizon="a typo")
    assert list(sealed_holdouts(planted)) == ["trial"]
    ab.judge(planted, write_spec(planted, status="active", window=WINDOW))
    assert sealed_holdouts(planted) == {}
