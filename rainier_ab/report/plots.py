"""The look that all plots share, and the plot of equity."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from rainier_ab.scoring.equity import Equity
from rainier_ab.scoring.outcomes import Outcomes, benchmark_equity

# Blue and orange stay apart for colour-blind readers.
CHAMPION, CHALLENGER, BENCHMARK = "#1f4e79", "#d9730d", "#9aa3ad"
INK, RULE = "#26303b", "#e6e9ed"


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    equity: Equity


def styled(figure: go.Figure, height: int = 320) -> go.Figure:
    axis = {"gridcolor": RULE, "zerolinecolor": BENCHMARK, "automargin": True}
    figure.update_layout(
        template="none",
        height=height,
        margin={"l": 8, "r": 8, "t": 32, "b": 8},
        font={"family": "system-ui, sans-serif", "size": 12, "color": INK},
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        hovermode="x unified",
    )
    figure.update_xaxes(showgrid=False, **axis)
    figure.update_yaxes(**axis)
    return figure


def label(text: object) -> str:
    """Plotly reads tags in its text."""
    return escape(str(text), quote=False)


def closes_of(outcomes: Outcomes) -> list[str]:
    """The day of each point of the equity curve."""
    days = [outcomes.corpus.day(outcomes.span.first), *outcomes.return_dates]
    return [day.isoformat() for day in days]


def equity_plot(outcomes: Outcomes, lines: Sequence[Line], since: int) -> go.Figure:
    """Growth above and drawdown below, beside the benchmark as held from session `since`."""
    corpus, days = outcomes.corpus, closes_of(outcomes)
    idle = min(since - outcomes.span.first, len(days) - 1)
    market = benchmark_equity(corpus, since, len(days) - 1 - idle)
    market = market and Equity(np.pad(market.returns, (idle, 0)))
    figure = make_subplots(2, shared_xaxes=True, row_heights=[0.7, 0.3], vertical_spacing=0.05)
    for line in [*([Line(corpus.benchmark, BENCHMARK, market)] if market else []), *lines]:
        for row, values in enumerate([line.equity.curve - 1, -line.equity.drawdowns], 1):
            trace = go.Scatter(
                x=days,
                y=values,
                mode="lines",
                name=label(line.name),
                legendgroup=line.name,
                showlegend=row == 1,
                line={"color": line.colour, "width": 1.8 if row == 1 else 1.2},
            )
            figure.add_trace(trace, row, 1)
    figure.update_yaxes(tickformat=".1~%", hoverformat=".2%")
    figure.update_yaxes(title_text="Return", row=1)
    figure.update_yaxes(title_text="Drawdown", row=2)
    return styled(figure, 420)
