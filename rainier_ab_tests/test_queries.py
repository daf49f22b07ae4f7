"""A command that only shows something writes nothing to the store, and waits for no writer."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import rainier_ab as ab
from rainier_ab.services.tables import VIEWS
from rainier_ab_tests.experiments.markets import WINDOW, revise_prices
from rainier_ab_tests.support import copy_workspace, write_spec

QUERIES = [
    *(f"show {name}" for name in VIEWS),
    *("status", "validate", "schema spec", "rank", "export", "check dip", "report trial"),
    *("explain SYN0007 --date 2025-06-02", "explain SYN0007 --date 2025-06-02 --experiment trial"),
    *("paper status", "halts", "changes", "research-log", "replay {row}", "compare {row}"),
]


@pytest.fixture(scope="module")
def in_use(small_template, tmp_path_factory):
    """With a verdict that a correction has made stale, and an experiment that has never run."""
    workspace = copy_workspace(small_template, tmp_path_factory.mktemp("queries") / "workspace")
    ab.judge(workspace, write_spec(workspace, status="active", window=WINDOW))
    write_spec(
        workspace,
        "new",
        status="active",
        layer="basket",
        challengers=None,
        grid={"basket_size": [3]},
    )
    ab.start_paper(workspace, "dip")
    revise_prices(workspace, lambda rows: 1.001, "2025-10-01", "2025-10-01")
    return workspace


def state(workspace):
    files = (path for path in workspace.store.folder.rglob("*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in files if path.name != ".lock"}


@pytest.mark.parametrize("line", QUERIES)
def test_a_query_answers_while_a_writer_holds_the_store(in_use, cli, line):
    words, before = line.format(row=ab.show(in_use, "registry").row_id[0]).split(), state(in_use)
    with ThreadPoolExecutor(1) as reader, in_use.store.locked():
        printed = reader.submit(cli, in_use, *words).result(timeout=120)
    assert printed.status == 0, printed.err
    assert state(in_use) == before
