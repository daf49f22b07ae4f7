import json
from base64 import b64decode
from datetime import date

import dagster as dg
import numpy as np
import pyarrow as pa
import pytest

import rainier_ab as ab
from rainier_ab.defs.partitions import CANDIDATE_KEYS, candidate_key, partition_name, trading_days
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.launcher import EMBEDDED_INSTANCE
from rainier_ab.market.tables import PRICES
from rainier_ab_tests import feed
from rainier_ab_tests.defs.harness import QUIET, Daemon, keys_of, materialized
from rainier_ab_tests.feed import LAST_OF_TRAIN, START, activate, results_in
from rainier_ab_tests.support import CHECKOUT, copy_workspace

ALL = ["basket_outcomes", "scorecard", "registry_row"]


def test_the_assets_give_the_rows_of_the_command_on_the_real_market(real, tmp_path):
    twin = copy_workspace(real, tmp_path / "twin")
    run = ab.run(twin, "layer-weights")
    daemon = Daemon(real)
    config = {"ops": {"run": {"config": {"experiment": "layer-weights"}}}}
    daemon.repository.get_job("run_experiment").execute_in_process(QUIET | config, daemon.instance)

    assert results_in(real) == results_in(twin)
    for card in run.scorecards:
        shown = daemon.shown("scorecard", f"{card.candidate_key}|{card.window[-10:]}")
        assert shown["unrounded_rewards"] == card.rewards
        assert {name: shown[name] for name in card.rewards} == pytest.approx(card.rewards, 0.005)
        assert shown["corpus_hash"] == run.corpus_hash
        assert b"<polyline" in b64decode(shown["plot"].partition("base64,")[2][:-1])


def test_one_challenger_is_recorded_with_its_whole_experiment_and_never_twice(fed, tmp_path):
    plan = activate(fed, status="draft")
    twin = copy_workspace(fed, tmp_path / "twin")
    ab.run(twin, "trial")
    daemon, key = Daemon(fed), keys_of(plan)[2]
    for _ in range(2):
        assert daemon.backfill(ALL, [key], LAST_OF_TRAIN).success
        assert results_in(fed) == results_in(twin)
    assert (
        daemon.shown("registry_row", f"{key}|{LAST_OF_TRAIN}")["row_id"]
        == results_in(fed)[2]["row_id"]
    )


def test_a_scorecard_as_of_a_day_is_a_run_whose_train_ends_there(fed, tmp_path):
    twin = copy_workspace(fed, tmp_path / "twin")
    activate(twin, window={"train": "2024-10-21..2024-12-20"})
    key, daemon = keys_of(activate(fed))[1], Daemon(fed)
    assert daemon.backfill(["scorecard"], [key], "2024-12-20").success
    champion, own, _ = (card.rewards["sharpe"] for card in ab.run(twin, "trial").scorecards)
    shown = daemon.shown("scorecard", f"{key}|2024-12-20")
    assert shown["unrounded_rewards"]["sharpe"] == own
    figures = [shown[name] for name in ("sharpe", "champion_sharpe", "difference")]
    assert figures == pytest.approx([own, champion, own - champion], abs=5e-5)
    assert own != champion and all(len(str(figure)) <= 8 for figure in figures)
    assert [str(entry.window) for entry in Ledger(fed.store).of("reveal")] == [
        "2024-10-21..2024-12-20"
    ]
    assert not results_in(fed)


def test_scrambling_the_holdout_changes_no_outcome_scorecard_or_plot(fed, tmp_path):
    def seen(workspace):
        keys, daemon = keys_of(activate(workspace)), Daemon(workspace)
        assert daemon.backfill(ALL[:1], keys, "2024-12-20", START).success
        assert daemon.backfill(ALL[1:], keys, "2025-01-29", START).success
        shown = {
            (event.asset_key, event.partition): event.materialization.metadata
            for result in daemon.results
            for event in result.get_asset_materialization_events()
        }
        for (_, partition), metadata in shown.items():
            metadata.pop("data_revision", None)
            if partition[-10:] > str(LAST_OF_TRAIN):
                assert set(metadata) <= {"note", "basket", "lineage"}
                metadata.pop("basket", None)
        return shown, ab.show(workspace, "outcomes").to_dict(), results_in(workspace)

    scrambled = copy_workspace(fed, tmp_path / "scrambled")
    bars = feed.rows_of(feed.PRICES, date(2025, 2, 3), START)
    noise = np.random.default_rng(0).uniform(0.8, 1.2, len(bars))
    for name in ("open", "high", "low", "close"):
        bars = feed.changed(bars, name, lambda prices: pa.array(prices.to_numpy() * noise))
    # Not through ingest, which would take some of the noise for splits and rebase train.
    with scrambled.store.transaction() as transaction:
        transaction.append(PRICES, bars.append_column("source", pa.repeat("noise", len(bars))))

    before, after = seen(fed), seen(scrambled)
    assert before[0] == after[0]
    assert json.dumps(before[1:], default=str) == json.dumps(after[1:], default=str)
    assert sum("plot" in metadata for metadata in before[0].values()) == 9


def test_a_replaced_key_still_means_what_it_did(fed):
    old, daemon = keys_of(activate(fed)), Daemon(fed)
    daemon.backfill(ALL, old, LAST_OF_TRAIN)
    before = daemon.shown("scorecard", f"{old[1]}|{LAST_OF_TRAIN}")
    activate(fed, challengers=[{"id": "mf35", "override": {"layer_weight_money_flow": 0.5}}])
    result = daemon.backfill(ALL, old, LAST_OF_TRAIN)
    assert len(materialized([result], "scorecard")) == 3
    assert daemon.shown("scorecard", f"{old[1]}|{LAST_OF_TRAIN}") == before


def test_a_broken_spec_fails_its_backfill_with_the_message_and_spares_the_others(fed):
    other = {"layer": "casing", "champion": "exact-case.yaml"}
    other["challengers"] = [{"id": "any", "override": {"normalize_long_short_casing": True}}]
    keys, daemon = keys_of(activate(fed)) + keys_of(activate(fed, "other", **other)), Daemon(fed)
    with (fed.experiments / "trial.yaml").open("a") as spec:
        spec.write("primry: sharpe\n")
    result = daemon.backfill(ALL, keys, LAST_OF_TRAIN)
    assert "'primary'" in result.failure_data_for_node("evaluate").error.message
    assert {row["experiment_id"] for row in results_in(fed)} == {"other"}


def test_a_candidate_that_has_partitions_under_its_key_keeps_them(fed):
    keys, daemon = keys_of(activate(fed)), Daemon(fed)
    daemon.instance.add_dynamic_partitions(CANDIDATE_KEYS, keys[:2])
    assert all(result.success for result in daemon.settle())
    names = [*keys[:2], f"mf80:trial@{keys[2][-16:]}"]
    assert daemon.instance.get_dynamic_partitions(CANDIDATE_KEYS) == names
    rows = daemon.instance.get_materialized_partitions(dg.AssetKey("registry_row"))
    assert rows == {f"{name}|{LAST_OF_TRAIN}" for name in names}


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("layer-weights.mf35@0f69a486", "mf35:layer-weights@0f69a486"),
        ("layer-weights.grid_0.2_near_high@0f69a486", "grid_0.2_near_high:layer-weights@0f69a486"),
        ("layer-weights.champion@0f69a486", "champion@0f69a486:layer-weights"),
    ],
)
def test_what_tells_candidates_apart_is_at_the_ends_of_a_name(key, name):
    assert (partition_name(key), candidate_key(name), candidate_key(key)) == (name, key, key)


def test_materializing_one_table_by_hand_ingests_the_inbox(fed):
    daemon = Daemon(fed)
    feed.drop_days(fed, feed.LATER[0])
    assets = [dg.AssetKey("prices"), dg.AssetKey("series")]
    assert daemon.launch(
        dg.RunRequest(job_name="shadow_and_checks", asset_selection=assets)
    ).success
    assert fed.store.extent(PRICES).last == feed.LATER[0]
    assert daemon.shown("prices")["sources"][0]["last"] == str(feed.LATER[0])
    assert (daemon.shown("series")["rows_added"], daemon.shown("books")) == (0, None)


def test_each_asset_depends_on_what_it_reads(fed):
    graph = Daemon(fed).definitions.resolve_asset_graph()
    nodes = {node.key.path[0]: node for node in graph.asset_nodes}
    parents = {name: {key.path[0] for key in node.parent_keys} for name, node in nodes.items()}
    assert parents["scorecard"] == parents["basket_outcomes"] == {"corpus", "specs", "paper_shadow"}
    assert nodes["scrapes"].is_materializable and nodes["prices"].is_materializable
    assert "default" not in {node.group_name for node in nodes.values()}


def test_days_are_the_sessions_and_exist_on_their_own_evening(fed):
    days = trading_days(fed)
    assert not days.has_partition_key("2025-01-09")
    assert days.has_partition_key("2024-11-29")
    for day in (date(2025, 4, 11), date(2025, 4, 17)):  # A Friday, and the eve of a holiday.
        assert str(day) in days.get_partition_keys(current_time=feed.evening(day))


def test_every_asset_has_a_description_and_a_column_schema(fed):
    definitions = Daemon(fed).definitions
    dg.Definitions.validate_loadable(definitions)
    specs = definitions.resolve_all_asset_specs()
    assert {"corpus", *ALL} <= {spec.key.to_user_string() for spec in specs}
    assert all(
        spec.description and spec.metadata["dagster/column_schema"].columns for spec in specs
    )


@pytest.mark.parametrize("by_variable", [True, False])
def test_the_code_location_finds_its_workspace(fed, monkeypatch, by_variable):
    from rainier_ab.defs import defs

    monkeypatch.delenv("RAINIER_AB_WORKSPACE", raising=False)
    if by_variable:
        monkeypatch.setenv("RAINIER_AB_WORKSPACE", str(fed.root))
    else:
        monkeypatch.chdir(fed.root)
    first = defs().resolve_assets_def("corpus").partitions_def.get_first_partition_key()
    assert first == str(feed.rows_of(feed.PRICES, last=START)["date"][0])


def test_dagster_dev_in_the_checkout_has_the_instance_of_the_ui():
    assert (CHECKOUT / "dagster.yaml").read_text() == EMBEDDED_INSTANCE.read_text()
