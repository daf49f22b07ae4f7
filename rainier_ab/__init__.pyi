# The Python API. `__init__.py` loads each of these names on first use.
# ruff: noqa: I001
from .services.data import (
    backfill as backfill,
    confirm as confirm,
    ingest as ingest,
    repair as repair,
)
from .services.status import status as status
from .services.tables import show as show
from .services.strategies import backtest as backtest, tune as tune
from .services.paper import start_paper as start_paper
from .services.experiments import (
    check_lookahead as check_lookahead,
    compare as compare,
    explain as explain,
    judge as judge,
    outcomes as outcomes,
    promote as promote,
    rollback as rollback,
    run as run,
)
from .services.screener import rank as rank
from .candidates.basket_replay import BasketReplay as BasketReplay
from .candidates.protocol import (
    Candidate as Candidate,
    CandidateType as CandidateType,
    Replay as Replay,
)
from .candidates.screener.settings import StockScreenerConfig as StockScreenerConfig
from .candidates.skill.settings import Skill as Skill
from .candidates.protocol import register_candidate_type as register_candidate_type
from .documents import StrictModel as StrictModel
from .errors import RainierError as RainierError
from .llm.settings import Model as Model
from .market.history import Scope as Scope
from .report.calibration import write_calibration_report as write_calibration_report
from .report.experiment import write_report as write_report
from .report.research import write_research_report as write_research_report
from .search.draft import draft as draft
from .services.research import critique as critique
from .services.research import post_mortem as post_mortem
from .services.skills import evaluate_skill as evaluate_skill
from .search.research.run import ResearchPlan as ResearchPlan
from .services.research import run_research as run_research
from .services.halts import halt as halt
from .services.halts import resume as resume
from .services.paper import paper_status as paper_status
from .services.paper import stop_paper as stop_paper
from .services.paper import trade_paper as trade_paper
from .services.skills import write_thesis as write_thesis
from .services.changes import approve as approve
from .services.changes import reject as reject
from .services.changes import undo as undo
from .services.changes import propose_change as propose_change
from .scoring.baskets import BasketDay as BasketDay
from .scoring.baskets import BasketOutcomes as BasketOutcomes
from .scoring.equity import Equity as Equity
from .scoring.outcomes import Outcomes as Outcomes, TradeRecord as TradeRecord
from .scoring.rewards import register as register
from .scoring.scorecard import Scorecard as Scorecard
from .services.replay import replay_run as replay_run
from .services.shadow import update_shadows as update_shadows
from .experiments.catalog import validate_files as validate_files
from .workspace import (
    Workspace as Workspace,
    init_workspace as init_workspace,
    open_workspace as open_workspace,
)
