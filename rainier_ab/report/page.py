"""One HTML file that needs no network: a template, its figures, and the plotting library."""

import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from plotly.io import to_html
from plotly.offline import get_plotlyjs

from rainier_ab.scoring.standard_rewards import SHARES
from rainier_ab.store.journal import write_atomically

_PERCENTAGES = SHARES | {"total_return", "dodged_loss"}
_SMALL = {"dodged_loss", "rank_correlation"}


def write_page(path: Path, template: str, **context: object) -> Path:
    """Render a template that extends `base.html`. All text in `context` is escaped."""
    page = _environment().get_template(template)
    html = page.render(plotly_js=Markup(get_plotlyjs()), version=version("rainier-ab"), **context)
    write_atomically(path, html.encode())
    return path


def number(value: float | None, places: int = 2, sign: str = "") -> str:
    """A value to so many places, or a dash for None. `sign` may be "+"."""
    return "–" if value is None else f"{value:{sign},.{places}f}".replace("-", "−")


def percent(value: float | None, places: int = 1, sign: str = "") -> str:
    """A share as a percentage, or a dash for None. `sign` may be "+"."""
    return "–" if value is None else f"{number(value * 100, places, sign)}%"


def reward(value: float | None, name: str) -> str:
    """A reward's value in the unit that people quote it in."""
    is_small = name in _SMALL or (value is not None and 0 < abs(value) < 0.001)
    if name in _PERCENTAGES:
        return percent(value, 2 if is_small else 1)
    return number(value, 4 if is_small else 2)


def _commands(text: str) -> Markup:
    """Escaped text, with its line breaks kept and what stands between backticks set as code."""
    escaped = str(escape(text))  # Markup would escape the tags that are put into it.
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped).replace("\n", "<br>"))


def _plot(figure: go.Figure | dict[str, Any]) -> Markup:
    options = {"displayModeBar": False, "responsive": True}
    return Markup(to_html(figure, options, include_plotlyjs=False, full_html=False, validate=False))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("rainier_ab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "percent": percent, "reward": reward, "plot": _plot}
    environment.filters["commands"] = _commands
    return environment
