from datetime import date

import dagster as dg
import pytest

import rainier_ab as ab
from rainier_ab.defs import agenda
from rainier_ab.defs.liveness import fail_dead_runs, holding_lock
from rainier_ab.defs.partitions import CANDIDATE_KEYS, add_candidates
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.experiments.registry import find_rows
from rainier_ab_tests import feed
from rainier_ab_tests.defs.harness import Daemon, embedded_instance, keys_of, materialized
from rainier_ab_tests.feed import BOOKS, LAST_OF_TRAIN, LATER, PRICES, START, activate, evening
from rainier_ab_tests.support import copy_workspace

IDS = ["champion", "mf35", "mf80"]
CASING = {
    "layer": "casing",
    "champion": "exact-case.yaml",
    "challengers": [{"id": "any", "override": {"normalize_long_short_casing": True}}],
}


@pytest.fixture
def daemon(fed, set_clock):
    """It has backfilled `trial`, on the evening of the holdout's last day."""
    set_clock(evening(START))
    activate(fed)
    daemon = Daemon(fed)
    assert all(result.success for result in daemon.settle())
    return daemon


def days_of(results, asset):
    return sorted({day for _, day in materialized(results, asset)})


def candidates(daemon):
    return daemon.instance.get_dynamic_partitions(CANDIDATE_KEYS)


def test_a_spec_is_backfilled_once_and_a_draft_or_a_broken_one_is_left(daemon, fed):
    assert [key.partition("@")[0] for key in candidates(daemon)] == [f"trial.{n}" for n in IDS]
    assert len(materialized(daemon.results, "basket_outcomes")) == 110 * 3
    assert materialized(daemon.results, "registry_row") == [(n, "2025-01-31") for n in IDS]
    assert {entry.experiment_id for entry in Ledger(fed.store).entries} == {"trial"}
    assert daemon.settle() == []

    (fed.experiments / "broken.yaml").write_text("id: broken\nlayer: layer_wieghts\n")
    activate(fed, "other", **CASING)
    assert len(materialized(daemon.settle(), "registry_row")) == 2
    (fault,) = daemon.check("specs", "specs_are_valid")
    assert fault.startswith("experiments/broken.yaml:2")
    (fed.experiments / "broken.yaml").unlink()
    assert daemon.settle() == []
    assert daemon.check("specs", "specs_are_valid") == []


def test_each_scrape_brings_up_to_date_what_depends_on_it_and_nothing_else(daemon, fed, set_clock):
    days, key = list(map(str, LATER[:8])), candidates(daemon)[1]
    # The daemon was down for a week.
    set_clock(evening(LATER[5]))
    feed.drop_days(fed, LATER[0], LATER[5])
    runs = daemon.settle()
    assert materialized(runs, "corpus") == days_of(runs, "registry_row") == days[:6]
    assert daemon.shown("basket_outcomes", f"{key}|{days[4]}")["caught_up"]
    assert not daemon.shown("basket_outcomes", f"{key}|{days[5]}")["caught_up"]

    # The book comes before its prices.
    set_clock(evening(LATER[6]))
    feed.drop_days(fed, LATER[6], tables=[BOOKS])
    rows, runs = len(find_rows(fed.store)), daemon.settle()
    assert days_of(runs, "basket_outcomes") == [days[6]]
    assert len(find_rows(fed.store)) == rows
    assert daemon.shown("basket_outcomes", f"{key}|{days[1]}")["picks"][0]["fwd_return_5"] is None
    feed.drop_days(fed, LATER[6], tables=[PRICES])
    runs = daemon.settle()
    assert days_of(runs, "basket_outcomes") == [days[1], days[6]]
    assert daemon.shown("basket_outcomes", f"{key}|{days[1]}")["picks"][0]["fwd_return_5"]
    assert daemon.shown("registry_row", f"{key}|{days[6]}")["verdict"].startswith("inconclusive")

    # The same file again, and then a late scrape of an earlier day.
    feed.drop_days(fed, LATER[6], tables=[BOOKS, PRICES])
    assert daemon.settle() == []
    assert daemon.check("paper_shadow", "replay_agrees") == []
    set_clock(evening(LATER[7]))
    late = feed.drop(fed, BOOKS, feed.reversed_book(LATER[5]))
    runs = daemon.settle()
    assert materialized(runs, "corpus") == days_of(runs, "basket_outcomes") == [days[5]]
    assert days_of(runs, "registry_row") == days[5:7]
    assert {fault[:10] for fault in daemon.check("paper_shadow", "replay_agrees")} == {days[5]}
    assert any(late.name in each["name"] for each in daemon.shown("corpus", days[5])["sources"])
    assert not Ledger(fed.store).of("look")


def test_a_correction_in_train_renews_its_scorecards_and_keeps_the_old_rows(daemon, fed, set_clock):
    set_clock(evening(LATER[0]))
    daemon.backfill(["scorecard"], candidates(daemon), "2024-12-20")
    daemon.backfill(["scorecard"], candidates(daemon), "2025-01-10")
    fix = feed.drop(fed, BOOKS, feed.reversed_book(date(2025, 1, 6)))
    runs = daemon.settle()
    assert days_of(runs, "basket_outcomes") == ["2025-01-06"]
    assert days_of(runs, "scorecard") == ["2025-01-10", "2025-01-31"]
    rows = find_rows(fed.store, candidate_id="champion", window=feed.TRAIN)
    assert len({row["corpus_hash"] for row in rows}) == 2
    shown = daemon.shown("registry_row", f"{candidates(daemon)[0]}|{LAST_OF_TRAIN}")
    assert fix.name in shown["latest_sources"].split("; ")[0]


def test_edits_verdicts_promotions_and_retirements_are_followed(daemon, fed, cli, set_clock):
    old = candidates(daemon)
    lean = {"id": "lean", "override": {"layer_weight_money_flow": 0.5}}
    gate = {"min_selection_days": 20}
    keys = keys_of(activate(fed, challengers=[lean], gate=gate))
    assert {name for name, _ in materialized(daemon.settle(), "basket_outcomes")} == {"lean"}
    assert candidates(daemon) == [*old, keys[1]]

    assert "Sealed" in daemon.shown("basket_outcomes", f"{keys[1]}|2025-02-10")["note"]
    (verdict,) = cli(fed, "judge", "trial", "--format", "json").json["verdicts"]
    daemon.settle()
    daemon.tick("registry_sensor")
    assert daemon.shown("basket_outcomes", f"{keys[1]}|2025-02-10")["picks"][0]["fwd_return_5"]
    shown = daemon.shown("registry_row", f"{keys[1]}|{START}")
    assert (shown["stage"], shown["verdict"].partition(":")[0]) == ("holdout", verdict["verdict"])

    momentum = [{"id": "fast", "override": {"layer_weight_momentum": 0.2}}]
    before = keys_of(activate(fed, "other", layer="momentum", challengers=momentum))
    daemon.settle()
    assert (
        cli(fed, "promote", "trial", "lean", "--yes", "--force", "--reason", "a test").status == 0
    )
    daemon.settle()
    daemon.tick("registry_sensor")
    assert daemon.shown("champions")["kind"] == "promotion"
    set_clock(evening(LATER[0]))
    feed.drop_days(fed, LATER[0])
    assert all(result.success for result in daemon.settle())
    shadowed = set(ab.show(fed, "shadow", LATER[0])["candidate_key"])
    assert sorted(key.partition("@")[0] for key in shadowed) == [
        "other.champion",
        "other.fast",
        "trial-watch-v1.champion",
        "trial-watch-v1.former",
    ]
    assert not shadowed & set(before)
    assert all(daemon.shown("registry_row", f"{key}|{LATER[0]}")["row_id"] for key in shadowed)
    assert daemon.shown("scorecard", f"{old[1]}|{LAST_OF_TRAIN}")["stage"] == "train"


def test_a_failed_run_is_tried_again_until_it_succeeds(fed, monkeypatch):
    monkeypatch.setattr(agenda, "RETRY_SECONDS", (0,))
    failures = iter([True] * 3)

    def record(*arguments):
        if next(failures, False):
            raise OSError("the disk is full")
        return real(*arguments)

    from rainier_ab.daily.scorecards import record as real

    monkeypatch.setattr("rainier_ab.daily.scorecards.record", record)
    activate(fed)
    assert sum(not run.success for run in Daemon(fed).settle()) == 3
    assert len(find_rows(fed.store)) == 3


def test_a_large_grid_gets_one_day_in_shares_and_the_rows_of_one_process(fed, tmp_path):
    grid = {"layer_weight_money_flow": [(30 + step) / 400 for step in range(200)]}
    activate(fed, challengers=None, grid=grid)
    twin = copy_workspace(fed, tmp_path / "twin")
    ab.run(twin, "trial")
    runs = Daemon(fed).settle()
    assert days_of(runs, "basket_outcomes") == ["2025-01-31"]
    assert sum(bool(materialized([run], "basket_outcomes")) for run in runs) >= 2
    assert feed.results_in(fed) == feed.results_in(twin)


def test_a_run_from_the_command_line_appears_once(fed):
    daemon = Daemon(fed)
    result = ab.run(fed, activate(fed, status="draft").experiment.id)
    assert "6 partitions" in daemon.tick("registry_sensor").skip_message
    for card in result.scorecards:
        shown = daemon.shown("scorecard", f"{card.candidate_key}|{LAST_OF_TRAIN}")
        assert shown["sharpe"] == card.rewards["sharpe"]
    daemon.cursors.clear()
    assert "0 partitions" in daemon.tick("registry_sensor").skip_message


def test_a_refused_file_shows_and_holds_up_no_other(fed):
    daemon = Daemon(fed)
    broken = feed.drop(fed, PRICES, feed.rows_of(PRICES, LATER[0]))
    feed.overwrite(broken, broken.read_bytes()[:500])
    feed.drop_days(fed, LATER[0], tables=[BOOKS])
    assert (
        broken.name
        in daemon.tick("scrape_sensor").asset_events[0].metadata["faults"].records[0].data["fault"]
    )
    assert len(ab.show(fed, "books", LATER[0])) == 60


def test_the_database_is_followed_and_its_password_is_nowhere(fed, postgres_url, monkeypatch):
    import sqlalchemy

    daemon = Daemon(fed)
    password = sqlalchemy.make_url(postgres_url).password
    monkeypatch.setattr("rainier_ab.defs.scrape_sensor.DATABASE_POLL_SECONDS", 0)
    monkeypatch.setenv("RAINIER_AB_DATABASE_URL", postgres_url)
    daemon.settle()
    assert "none of the tables" in daemon.check("scrapes", "scrapes_are_readable")[0]
    engine = sqlalchemy.create_engine(postgres_url.replace("://", "+psycopg2://"))
    feed.rows_of(BOOKS, LATER[0]).to_pandas().to_sql(BOOKS, engine, index=False)
    engine.dispose()
    assert materialized(daemon.settle(), "corpus") == [str(LATER[0])]
    assert daemon.check("scrapes", "scrapes_are_readable") == []
    written = [path.read_bytes() for path in fed.root.rglob("*") if path.is_file()]
    assert not any(password.encode() in content for content in written)
    assert password not in str(daemon.cursors) + ab.show(fed, "sources").to_csv()


def test_a_run_is_failed_when_its_process_is_gone_and_not_before(fed, monkeypatch):
    monkeypatch.setattr("rainier_ab.defs.liveness._quiet_seconds", lambda *_: 60)
    instance = Daemon(fed).instance
    alive, dead = (
        instance.add_run(dg.DagsterRun("job", status=dg.DagsterRunStatus.STARTED)) for _ in range(2)
    )
    with holding_lock(fed, alive.run_id):
        (fed.store.folder / "running" / f"{dead.run_id}.lock").touch()
        fail_dead_runs(instance, fed)
    assert [instance.get_run_by_id(run.run_id).is_failure for run in (alive, dead)] == [False, True]


def test_more_keys_than_sqlite_takes_in_one_query_keep_their_order(fed):
    keys = [f"grid.{number}@0" for number in range(33_000, 0, -1)]
    instance = embedded_instance(fed)
    add_candidates(instance, keys[:5])
    assert add_candidates(instance, keys) == keys


def test_no_long_work_can_take_the_last_place_from_the_shadow(fed):
    daemon = Daemon(fed)
    ops = {op.name: op.pool for job in daemon.repository.get_all_jobs() for op in job.all_node_defs}
    assert {name for name, pool in ops.items() if pool} == {"evaluate", "run", "search", "propose"}
    limits = daemon.instance.get_concurrency_config()
    assert limits.pool_config.default_pool_limit < limits.run_queue_config.max_concurrent_runs
