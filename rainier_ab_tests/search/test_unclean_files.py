"""Backtests and tunings on files with halts, bad ticks, renames and unadjusted actions."""

import numpy as np
import pandas as pd
import pytest

import rainier_ab as ab
from rainier_ab_tests.search.markets import days_of, save_strategy, store_closes, waves

pytestmark = pytest.mark.filterwarnings("ignore")


def backtest(workspace, universe, **keys):
    holder = {"params": {}, "entry": {"when": "close > 0"}, "exit": {}, "fractional": True}
    name = save_strategy(workspace, universe=universe, **holder | keys)
    return ab.backtest(workspace, name, last="2030-01-01", cost_bps=0)


def test_the_exit_in_a_halt_fills_when_it_trades_again(empty, shared):
    ab.ingest(empty, shared / "inputs/zero-volume-halt.csv")
    (trade,) = backtest(empty, ["AAA"], exit={"when": "position_age_bars() >= 2"}).trades
    assert (trade.exit_price, trade.net_return) == (80, pytest.approx(-0.2))


def test_bad_ticks_fill_nothing(empty, shared):
    ab.ingest(empty, shared / "inputs/bad-low.csv")
    assert backtest(empty, ["AAA"], risk={"stop_loss_pct": 20}).trades == ()
    ab.ingest(empty, shared / "inputs/bad-open.csv")
    assert backtest(empty, ["AAA"]).rewards["total_return"] == pytest.approx(503 / 501 - 1)


def test_a_renamed_holding_has_stopped_trading_until_the_rename_is_known(empty, shared):
    ab.ingest(empty, shared / "inputs/renamed.csv")
    result = backtest(empty, ["FB"])
    assert any("FB on 2024-02-06 (stopped trading)" in each for each in result.warnings)
    assert result.rewards["total_return"] == pytest.approx(0.01)
    assert result.rewards_without_suspects["total_return"] == pytest.approx(-1)
    row = {"symbol": "FB", "date": "2024-02-06", "action": "rename", "new_symbol": "META"}
    ab.ingest(empty, pd.DataFrame([row]))
    result = backtest(empty, ["FB"])
    assert (len(result.open_positions), result.trades) == (1, ())
    assert result.rewards["total_return"] == pytest.approx(0.2)


def test_a_spin_off_is_no_stop_out_once_it_is_settled(real):
    def stop_outs():
        name = save_strategy(
            real,
            universe=["YUM", "CAG"],
            params={},
            entry={"when": "close > 0"},
            exit={},
            risk={"stop_loss_pct": 20},
        )
        result = ab.backtest(real, name, first="2016-10-03", last="2016-12-30")
        return [it["trade_count"] for it in (result.rewards, result.rewards_without_suspects)]

    assert stop_outs() == [2, 0]
    ab.confirm(real, "YUM", "2016-11-01", "spin-off")
    ab.confirm(real, "CAG", "2016-11-10", "spin-off")
    assert stop_outs() == [0, 0]


def test_a_tuning_passes_only_if_both_readings_do(empty):
    falling = {
        name: np.array(it) * 0.999 ** np.arange(520) for name, it in waves(520, height=0).items()
    }
    for session in range(280, 450, 30):
        falling["A"][session:] *= 2
    store_closes(empty, **{name: closes.tolist() for name, closes in falling.items()})
    exit = {"when": "position_age_bars() > n"}
    name = save_strategy(empty, entry={"when": "close > 0"}, exit=exit)
    walked = ab.tune(empty, name, evaluations=16).walk_forward
    assert walked.log_wealth > 0 > walked.rewards_without_suspects["total_return"]
    assert not walked.passed
    for session in range(280, 450, 30):
        ab.confirm(empty, "A", days_of(empty)[session])
    assert ab.tune(empty, name, evaluations=16).walk_forward.passed
