"""Checks on the data, the specs and the shadow. A failed check warns, and stops nothing."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from inspect import getdoc

import dagster as dg

from rainier_ab.daily.intake import take_database, take_files
from rainier_ab.daily.price_fill import NO_FETCHING, fill_prices
from rainier_ab.daily.roster import read_roster
from rainier_ab.defs.experiments import SPECS
from rainier_ab.defs.market import SCRAPES
from rainier_ab.defs.publishing import table_of
from rainier_ab.defs.resources import Rainier
from rainier_ab.defs.shadow import paper_shadow
from rainier_ab.forward.deciding import disagreements
from rainier_ab.forward.paper_log import PAPER_DAYS
from rainier_ab.market.quality import Inspection
from rainier_ab.progress import announce
from rainier_ab.promotion.eligibility import waiting_verdicts

_DATA_CHECKS = [
    ("prices", Inspection.freshness),
    ("books", Inspection.coverage),
    ("books", Inspection.duplicate_rows),
    ("prices", Inspection.conflicting_rows),
    ("prices", Inspection.suspected_splits),
    ("books", Inspection.label_drift),
]


@dg.multi_asset_check(
    specs=[
        dg.AssetCheckSpec(check.__name__, asset=asset, description=getdoc(check))
        for asset, check in _DATA_CHECKS
    ],
    can_subset=True,
)
def data_checks(
    context: dg.AssetCheckExecutionContext, rainier: Rainier
) -> Iterator[dg.AssetCheckResult]:
    benchmark = rainier.settings.benchmark
    inspection = Inspection(rainier.store, rainier.calendar, benchmark, datetime.now(UTC))
    for asset, check in _DATA_CHECKS:
        key = dg.AssetCheckKey(dg.AssetKey(asset), check.__name__)
        if key in context.selected_asset_check_keys:
            yield _result(key, check(inspection))


@dg.asset_check(asset=paper_shadow)
def replay_agrees(rainier: Rainier) -> dg.AssetCheckResult:
    """On every shadow day, a replay on today's data picks what was recorded."""
    faults = [
        str(each) for plan in read_roster(rainier).plans for each in disagreements(rainier, plan)
    ]
    return _result(replay_agrees.check_key, faults)


@dg.asset_check(asset=paper_shadow)
def verdicts_can_decide(rainier: Rainier) -> dg.AssetCheckResult:
    """No verdict waits for a suspect move to be settled, or for the prices of picks."""
    experiments = (plan.experiment for plan in read_roster(rainier).plans)
    faults = [fault for each in experiments for fault in waiting_verdicts(rainier.store, each)]
    return _result(verdicts_can_decide.check_key, faults)


@dg.asset_check(asset=SPECS)
def specs_are_valid(rainier: Rainier) -> dg.AssetCheckResult:
    """Every active spec can run. A broken one stops no other."""
    return _result(specs_are_valid.check_key, list(read_roster(rainier).errors.values()))


@dg.asset_check(asset=SCRAPES)
def scrapes_are_readable(rainier: Rainier) -> dg.AssetCheckResult:
    """No rows of the inbox or the database are refused, and Yahoo gave any missing prices."""
    faults = take_database(rainier) + take_files(rainier)
    faults += fill_prices(rainier, NO_FETCHING, [PAPER_DAYS]).faults
    return _result(scrapes_are_readable.check_key, faults)


CHECKS = [data_checks, replay_agrees, verdicts_can_decide, specs_are_valid, scrapes_are_readable]


def evaluation(check: dg.AssetChecksDefinition, faults: Sequence[str]) -> dg.AssetCheckEvaluation:
    """A check's result as a sensor reports it."""
    result = _result(check.check_key, faults)
    return dg.AssetCheckEvaluation(
        asset_key=check.check_key.asset_key,
        check_name=check.check_key.name,
        passed=result.passed,
        metadata=result.metadata,
        severity=result.severity,
        description=result.description,
    )


def announce_errors(errors: Sequence[str], before: Sequence[str] | None) -> None:
    """Tell the terminal of each new one."""
    for error in errors:
        if error not in (before or ()):
            announce(f"error: {error}")


def _result(key: dg.AssetCheckKey, faults: Sequence[str]) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=not faults,
        severity=dg.AssetCheckSeverity.WARN,
        metadata={"count": len(faults), "faults": table_of({"fault": each} for each in faults)},
    )
