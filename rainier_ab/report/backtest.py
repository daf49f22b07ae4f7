"""A backtest's report: one HTML file, with the trades on each symbol's price chart."""

from pathlib import Path
from typing import Any

import numpy as np

from rainier_ab.candidates.rules.simulator import Simulation
from rainier_ab.candidates.warm_up import tradable_span
from rainier_ab.report.page import write_page
from rainier_ab.report.plots import (
    BENCHMARK,
    CHALLENGER,
    CHAMPION,
    TEMPLATE,
    Line,
    equity_plot,
    label,
)
from rainier_ab.scoring.outcomes import TradeRecord
from rainier_ab.scoring.scorecard import readings_differ
from rainier_ab.search.backtest import Backtest
from rainier_ab.search.solo import SoloExperiment

MOST_CHARTS, MOST_TRADES = 12, 200


def write_backtest_report(solo: SoloExperiment, result: Backtest, run: Simulation) -> Path:
    """Write reports/backtest-NAME.html, and give its path."""
    totals = np.bincount(run.trades["symbol"], run.trades["pnl"])
    profits = {run.corpus.symbols[at]: totals[at] for at in np.unique(run.trades["symbol"])}
    charted = sorted(profits, key=lambda symbol: -abs(profits[symbol]))[:MOST_CHARTS]
    since = tradable_span(solo.candidate, run.outcomes).first
    workspace, other = solo.evaluator.workspace, result.rewards_without_suspects
    return write_page(
        workspace.root / "reports" / f"backtest-{solo.name}.html",
        "backtest.html",
        result=result,
        other=other if readings_differ(result.rewards, other) else None,
        strategy=solo.candidate.settings,
        benchmark=run.corpus.benchmark,
        is_synthetic=workspace.settings.synthetic,
        equity=equity_plot(run.outcomes, [Line(solo.name, CHAMPION, run.outcomes.equity)], since),
        charts=[(it, profits[it], _price_plot(result, run, it)) for it in charted],
        traded=len(profits),
        latest=sorted(result.trades, key=lambda trade: trade.exit_date)[: -MOST_TRADES - 1 : -1],
    )


def _price_plot(result: Backtest, run: Simulation, symbol: str) -> dict[str, Any]:
    """As plain data, since checking a dozen of plotly's objects takes longer than the backtest."""
    corpus, days = run.corpus, slice(run.span.first, run.span.last + 1)
    closes = corpus.bars.close[corpus.symbols.index(symbol), days]
    dates = np.datetime_as_string(corpus.sessions[days]).tolist()
    line = {"color": BENCHMARK, "width": 1}
    traces = [{"x": dates, "y": closes.tolist(), "name": "Close", "line": line}]
    trades = [trade for trade in result.trades if trade.symbol == symbol]
    for name, colour, is_gain in [("Gain", CHAMPION, True), ("Loss", CHALLENGER, False)]:
        traces.append(_holds([it for it in trades if (it.pnl > 0) == is_gain], name, colour))
    if held := [position for position in result.open_positions if position.symbol == symbol]:
        x, y = [held[0].entry_date.isoformat()], [held[0].entry_price]
        marker = {"symbol": "triangle-up-open", "size": 9, "color": CHAMPION}
        traces.append({"x": x, "y": y, "name": "Still held", "mode": "markers", "marker": marker})
    return {"data": traces, "layout": {"template": TEMPLATE, "height": 280, "hovermode": "closest"}}


def _holds(trades: list[TradeRecord], name: str, colour: str) -> dict[str, Any]:
    """A line from each entry to its exit."""
    x, y, text, shapes = [], [], [], []
    for trade in trades:
        x += [trade.entry_date.isoformat(), trade.exit_date.isoformat(), None]
        y += [trade.entry_price, trade.exit_price, None]
        text += [f"{trade.shares:,g} shares", label(f"{trade.reason}, {trade.net_return:+.1%}"), ""]
        shapes += ["triangle-up" if trade.shares > 0 else "triangle-down", "circle", "circle"]
    return {
        "x": x,
        "y": y,
        "text": text,
        "name": name,
        "mode": "lines+markers",
        "line": {"color": colour, "width": 1.6},
        "marker": {
            "symbol": shapes,
            "size": [8, 5, 0] * len(trades),
            "line": {"width": 0},
            "opacity": 1,
        },
    }
