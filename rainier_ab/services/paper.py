"""Trading rule strategies on paper."""

from datetime import date
from pathlib import Path

from rainier_ab.forward import paper_trading, readiness
from rainier_ab.scoring.windows import Terms
from rainier_ab.search.strategy_file import read_strategy
from rainier_ab.services.requests import service
from rainier_ab.workspace import Workspace

stop_paper = service(paper_trading.stop_paper)
trade_paper = service(paper_trading.trade_paper)
paper_status = service(readiness.paper_status)


def start_paper(workspace: Workspace, file: str | Path, cost_bps: float = Terms.cost_bps) -> date:
    """Put a strategy on paper under its file's name, from the last stored close, which is given."""
    return paper_trading.start_paper(workspace, read_strategy(workspace, file), cost_bps)
