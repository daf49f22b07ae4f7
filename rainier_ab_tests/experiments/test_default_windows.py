"""A default window leaves out the champion's warm-up, in every command alike."""

import json
from datetime import date

import pandas as pd
import pytest

import rainier_ab as ab
from rainier_ab.experiments.catalog import load_experiment
from rainier_ab.experiments.ledger import (
    Ledger,
    pin_holdout,
)
from rainier_ab.experiments.plan import plan_experiment
from rainier_ab.market.synthetic import SyntheticMarket
from rainier_ab.window import Window
from rainier_ab_tests.candidates.skill.scripts import fickle, write_skill
from rainier_ab_tests.llm.stand_in import StandIn
from rainier_ab_tests.support import write_spec

# Books and prices begin together, and the benchmark 30 sessions before them.
TABLES = SyntheticMarket(seed=2, symbols=20, sessions=330, warm_up=30).tables()
DAYS = sorted(set(TABLES["stock_prices"]["date"].to_pylist()))[30:]
HOLDOUT = Window(DAYS[-63], DAYS[-1])
RULES = "type: rules\nuniverse: all\nentry: {when: close > sma(%d)}\nexit: {when: close < sma(9)}\n"


@pytest.fixture
def young(empty):
    prices, *others = (table.to_pandas() for table in TABLES.values())
    ab.ingest(empty, prices[(prices.date >= DAYS[0]) | (prices.symbol == "SPY")], *others)
    (empty.champions / "mean.yaml").write_text(RULES % 50)
    return empty


def rules_spec(workspace, **keys):
    challengers = [{"id": "quick", "override": {"exit.when": "close < sma(3)"}}]
    keys = {"champion": "mean.yaml", "layer": "logic", "challengers": challengers} | keys
    return write_spec(workspace, **keys)


def windows(workspace, spec):
    plan = plan_experiment(workspace, load_experiment(workspace, spec))
    return plan.train.window, plan.holdout


def pin_as_released(workspace, spec, holdout=HOLDOUT):
    train = Window(DAYS[0], workspace.calendar.shift(holdout.first, -1))
    detail = json.dumps({"train": str(train)})
    with workspace.store.transaction() as transaction:
        pin_holdout(transaction, spec, holdout, json.loads(detail))
    return train


def about(warnings, kind):
    return [warning for warning in warnings if warning.startswith(kind)]


def test_the_screener_starts_on_the_day_of_its_60th_bar(young):
    result = ab.run(young, write_spec(young))
    assert result.scorecards[0].window == f"{DAYS[59]}..{DAYS[-64]}"
    assert not about(result.warnings, "Warm-up")


def test_every_command_gives_a_strategy_the_same_days_and_sharpe_ratio(young):
    train = f"{DAYS[49]}..{DAYS[-64]}"
    card = ab.run(young, rules_spec(young)).scorecards[0]
    tested = ab.backtest(young, "mean.yaml")
    research = ab.run_research(young, "mean.yaml", ab.ResearchPlan(steps=0))
    assert card.window == tested.window == research.train == train
    assert ab.critique(young, "mean.yaml").figures["sharpe"] == round(card.rewards["sharpe"], 2)
    whole = ab.run(young, rules_spec(young, id="whole", window={"train": train})).scorecards[0]
    assert whole.rewards["sharpe"] == tested.rewards["sharpe"]


@pytest.mark.parametrize("symbols", [[], ["SYN0001"]])
def test_a_skill_is_evaluated_from_when_its_names_have_their_bars(young, symbols):
    flow = TABLES["stock_capital_flow"].to_pandas().head(20)
    ab.ingest(young, flow.assign(flow_date=date(2025, 2, 17), captured_at="2025-06-02 22:00Z"))
    with StandIn(fickle) as server:
        write_skill(young, server)
        evaluation = ab.evaluate_skill(young, symbols=symbols)
    assert evaluation.cutoffs[0] == DAYS[59]
    assert about(evaluation.warnings, "Late capital flow")


def test_explain_starts_flat_when_a_backtest_does(young):
    # One name's longer history would let it be bought before the others have warmed up.
    early = TABLES["stock_prices"].to_pandas().query("symbol == 'SYN0001'").head(30)
    ab.ingest(young, early)
    (young.champions / "champion.yaml").write_text(
        "type: rules\nuniverse: all\nentry: {when: sma(50) > 0}\nexit: {when: close < 0}\n"
    )
    assert ab.backtest(young, "champion.yaml").window.startswith(str(DAYS[49]))
    assert "is held" not in ab.explain(young, "SYN0001", DAYS[49])["summary"]
    assert "is held" in ab.explain(young, "SYN0001", DAYS[50])["summary"]


def test_a_stated_window_is_scored_as_stated_and_the_warning_says_when_to_start(young):
    train = f"{DAYS[0]}..{DAYS[-64]}"
    ran = ab.run(young, rules_spec(young, window={"train": train}))
    tested = ab.backtest(young, "mean.yaml", first=DAYS[0])
    assert ran.scorecards[0].window == tested.window == train
    for warnings in (ran.warnings, tested.warnings):
        assert str(DAYS[49]) in about(warnings, "Warm-up")[0]


def test_a_champion_that_can_work_on_no_day_of_train_pins_nothing(young):
    (young.champions / "mean.yaml").write_text(RULES % 230)
    with pytest.raises(ab.InvalidFileError, match="`window`"):
        ab.run(young, rules_spec(young))
    assert not Ledger(young.store).entries


def test_another_champion_moves_the_start_and_never_the_holdout(young):
    spec = rules_spec(young)
    assert windows(young, spec) == (Window(DAYS[49], DAYS[-64]), HOLDOUT)
    ab.ingest(young, TABLES["stock_prices"].to_pandas().tail(1).assign(date=date(2026, 1, 9)))
    (young.champions / "mean.yaml").write_text(RULES % 20)
    assert windows(young, spec) == (Window(DAYS[19], DAYS[-64]), HOLDOUT)


def test_an_earlier_releases_pin_keeps_its_holdout_and_loses_the_warm_up(young):
    spec, holdout = write_spec(young), Window(DAYS[-70], DAYS[-8])
    pin_as_released(young, spec, holdout)
    assert windows(young, spec) == (Window(DAYS[59], DAYS[-71]), holdout)
    revision = young.store.revision
    assert windows(young, spec) == (Window(DAYS[59], DAYS[-71]), holdout)
    assert young.store.revision == revision


def test_a_look_that_was_taken_on_an_earlier_releases_pin_stays_the_same_look(young):
    train = pin_as_released(young, "trial")
    stated = {"train": str(train), "holdout": str(HOLDOUT)}
    judged = ab.judge(young, write_spec(young, window=stated))
    for spec in (write_spec(young), write_spec(young, id="renamed")):
        assert windows(young, spec) == (train, HOLDOUT)
        assert ab.judge(young, spec).verdicts == judged.verdicts
    assert len(Ledger(young.store).of("look")) == 1
    assert ab.replay_run(young, judged.run_id).matches


def test_the_real_market_starts_when_a_200_bar_mean_is_defined(real, shared):
    prices = pd.read_parquet(shared / "market/stock_prices.parquet").query("symbol == 'AAPL'")
    train, _ = windows(real, rules_spec(real, champion="dip.yaml"))
    assert str(train.first) == str(sorted(prices.date)[199])[:10]
