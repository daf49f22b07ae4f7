"""The services behind ingest, confirm, status and show."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import pandas as pd
import pytest

import rainier_ab as ab
from rainier_ab.daily.intake import take_files
from rainier_ab.errors import InvalidOptionError, MissingDataError, NotFoundError
from rainier_ab.forward.paper_log import on_paper
from rainier_ab.services.data import ingest_data
from rainier_ab.services.status import workspace_status
from rainier_ab.services.tables import VIEWS
from rainier_ab.store.tables import Store
from rainier_ab_tests.experiments import test_both_ways as market

BAR = "symbol,date,close\nAAA,2024-01-08,5\n"


def next_session(workspace):
    return ab.show(workspace, "prices", "2025-12-31").assign(date="2026-01-02")


def test_the_command_prints_what_the_service_gives(empty, cli, tmp_path):
    (path := tmp_path / "bars.csv").write_text(BAR + "AAA,2024-01-09,0\n")
    report = ingest_data(ab.init_workspace(tmp_path / "other"), path)
    printed = cli(empty, "ingest", path, "--format", "json")
    assert printed.json == report.to_dict()
    assert report.to_frame()[["added", "refused"]].to_numpy().tolist() == [[1, 1]]
    assert all(warning in printed.err for warning in report.warnings) and report.warnings
    assert cli(empty, "ingest", path, "--format", "csv").out.startswith(
        "name,table,added,revised,unchanged,refused,first,last,source"
    )


@pytest.mark.parametrize(
    ("call", "options", "kind"),
    [
        (ab.ingest, {"skip_faild": True}, InvalidOptionError),
        (ab.ingest, {"lag": "soon"}, InvalidOptionError),
        (ab.repair, {"accept_los": True}, InvalidOptionError),
        (ab.show, {"what": "price"}, NotFoundError),
        (ab.show, {"what": "stocks", "first": "2024-01-02"}, InvalidOptionError),
        (ab.show, {"what": "sources", "symbol": "A"}, InvalidOptionError),
    ],
)
def test_a_wrong_option_has_its_kind(empty, call, options, kind):
    with pytest.raises(kind):
        call(empty, **options)


def test_an_ingest_trades_paper_and_only_warns_if_that_fails(workspace, monkeypatch):
    ab.start_paper(workspace, "trend")
    bars = next_session(workspace)
    ab.ingest(workspace, bars)
    assert str(on_paper(workspace.store)[0].last_day) == "2026-01-02"

    def fail(workspace):
        raise MissingDataError("no such series")

    monkeypatch.setattr("rainier_ab.services.paper.trade_paper", fail)
    assert ingest_data(workspace, bars).warnings == []
    (warning,) = ingest_data(workspace, bars.assign(date="2026-01-05")).warnings
    assert "no such series" in warning
    assert len(ab.show(workspace, "prices", "2026-01-05")) == len(bars)


def test_a_file_ingest_loads_no_library_that_it_does_not_need(empty, tmp_path):
    (path := tmp_path / "bars.csv").write_text(BAR)
    command = [sys.executable, "-X", "importtime", "-m", "rainier_ab", "ingest", path]
    done = subprocess.run([*command, "--workspace", empty.root], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "pyarrow" in loaded
    assert not loaded & {"numba", "scipy", "psycopg2", "requests", "yfinance", "python_calamine"}


def test_status_and_show_take_no_lock_and_write_nothing(workspace, monkeypatch):
    def files():
        return {path: path.stat().st_mtime_ns for path in workspace.root.rglob("*")}

    # A bar that came too early and has since been stored is still on the list of awaited bars.
    noon = datetime(2026, 1, 2, 17, tzinfo=UTC)
    (bars := next_session(workspace)).to_csv(early := workspace.inbox / "early.csv", index=False)
    os.utime(early, (noon.timestamp(), noon.timestamp()))
    assert take_files(workspace)
    ab.ingest(workspace, bars)
    ab.start_paper(workspace, "trend")
    before = files()
    monkeypatch.delattr(Store, "locked")
    assert "inbox" not in set(ab.status(workspace).subject)
    assert all(isinstance(ab.show(workspace, what), pd.DataFrame) for what in VIEWS)
    assert files() == before


def test_status_lists_the_waiting_verdict_of_a_judged_draft(empty):
    def next_steps():
        findings = workspace_status(empty).findings
        return [it.detail for it in findings if (it.topic, it.subject) == ("next", "trial")]

    market.ingest(empty, {"C": 0, "A": 0.002}, [("A", 150, 0.75)])
    ab.judge(empty, market.holders(empty, "A", status="draft"))
    (step,) = next_steps()
    assert f"confirm A {market.DAYS[150]}" in step
    ab.confirm(empty, "A", market.DAYS[150], "split")
    ab.judge(empty, "trial")
    assert next_steps() == []
