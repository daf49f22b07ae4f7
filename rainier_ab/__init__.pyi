# The Python API. `__init__.py` loads each of these names on first use.
# ruff: noqa: I001
from .api.data import (
    backfill as backfill,
    confirm as confirm,
    ingest as ingest,
    repair as repair,
    show as show,
    status as status,
)
from .api.strategies import backtest as backtest, start_paper as start_paper, tune as tune
from .api.trials import (
    check_lookahead as check_lookahead,
    compare as compare,
    explain as explain,
    judge as judge,
    outcomes as outcomes,
    promote as promote,
    rank as rank,
    rollback as rollback,
    run as run,
    write_report as write_report,
)
from .candidates.basket_replay import BasketReplay as BasketReplay
from .candidates.protocol import (
    Candidate as Candidate,
    CandidateType as CandidateType,
    Replay as Replay,
)
from .candidates.screener.settings import StockScreenerConfig as StockScreenerConfig
from .candidates.skill.settings import Skill as Skill
from .candidates.types import register_candidate_type as register_candidate_type
from .documents import StrictModel as StrictModel
from .errors import RainierError as RainierError
from .llm.settings import Model as Model
from .market.history import Scope as Scope
from .report.calibration import write_calibration_report as write_calibration_report
from .report.research import write_research_report as write_research_report
from .research.advice.draft import draft as draft
from .research.advice.review import critique as critique, post_mortem as post_mortem
from .research.theses.golden import evaluate_skill as evaluate_skill
from .research.loop.run import ResearchPlan as ResearchPlan, run_research as run_research
from .research.paper.halting import halt as halt, resume as resume
from .research.paper.readiness import paper_status as paper_status
from .research.paper.trading import (
    stop_paper as stop_paper,
    trade_paper as trade_paper,
)
from .research.theses.thesis import write_thesis as write_thesis
from .research.trust.operator import approve as approve, reject as reject, undo as undo
from .research.trust.propose import propose_change as propose_change
from .scoring.basket_day import BasketDay as BasketDay
from .scoring.baskets import BasketOutcomes as BasketOutcomes
from .scoring.equity import Equity as Equity
from .scoring.outcomes import Outcomes as Outcomes, TradeRecord as TradeRecord
from .scoring.rewards import register as register
from .scoring.scorecard import Scorecard as Scorecard
from .trials.audit import replay_run as replay_run
from .trials.daily.update import update_shadows as update_shadows
from .trials.validation import validate_files as validate_files
from .workspace import (
    Workspace as Workspace,
    init_workspace as init_workspace,
    open_workspace as open_workspace,
)
