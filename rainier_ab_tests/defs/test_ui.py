"""A day in the life, with the real daemon and web server, and a real browser."""

import signal
from urllib.parse import quote

import dagster as dg
from playwright.sync_api import expect

import rainier_ab as ab
from rainier_ab.defs.partitions import CANDIDATE_KEYS, partition_name
from rainier_ab.experiments.registry import find_rows
from rainier_ab_tests import feed
from rainier_ab_tests.defs.harness import keys_of, shown
from rainier_ab_tests.defs.servers import (
    PATIENCE_SECONDS,
    eventually,
    free_port,
    instance_of,
    running,
    stop,
)
from rainier_ab_tests.feed import LAST_OF_TRAIN, LATER, activate


def test_a_spec_a_scrape_a_backfill_and_an_audit(fed, browser, cli):
    port = free_port()
    with running(fed, "ui", "--port", port) as ui:
        instance = instance_of(fed, port)
        keys = keys_of(activate(fed))
        eventually(lambda: shown(instance, "registry_row", f"{keys[1]}|{LAST_OF_TRAIN}"))
        assert instance.get_dynamic_partitions(CANDIDATE_KEYS) == list(map(partition_name, keys))
        assert "already running" in cli(fed, "ui").err

        dropped = feed.drop_days(fed, LATER[0])
        page = browser.new_page(base_url=f"http://127.0.0.1:{port}")
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        expect.set_options(timeout=PATIENCE_SECONDS * 1000)
        page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
        backfill(page, "2025-01-28")
        row = eventually(lambda: shown(instance, "registry_row", f"{keys[1]}|{LATER[0]}"))
        assert find_rows(fed.store, row_id=row["row_id"])[0]["stage"] == "shadow"
        assert list(ab.show(fed, "shadow")["candidate_key"]) == keys

        (launched,) = eventually(
            lambda: [b for b in instance.get_backfills() if b.backfill_end_timestamp]
        )
        page.goto(f"/runs/b/{launched.backfill_id}")
        expect(page.get_by_text("100% completed").first).to_be_visible()
        assert launched.status.name == "COMPLETED_SUCCESS"
        assert len(find_rows(fed.store, window="2024-10-21..2025-01-28")) == 3
        audit(page, f"{partition_name(keys[1])}|{LATER[0]}", row, dropped[0].name)

        assert not instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))
        assert not instance.telemetry_enabled
        stop(ui, signal.SIGTERM)
        assert ui.returncode == 0
    assert shown(instance, "registry_row", f"{keys[1]}|{LATER[0]}") == row


def backfill(page, days):
    page.goto("/assets/registry_row")
    page.get_by_role("button", name="Materialize").first.click()
    dialog = page.get_by_role("dialog")

    def choose():
        """The dialog forgets a choice that is made before its partitions have loaded."""
        dialog.get_by_role("button", name="All", exact=True).first.click()
        dialog.get_by_placeholder("ex:").fill(days)
        dialog.get_by_placeholder("ex:").press("Enter")
        page.wait_for_timeout(1000)
        return "3 partitions" in dialog.inner_text().splitlines()

    eventually(choose)
    dialog.get_by_role("button", name="Launch backfill").click()
    expect(dialog).to_be_hidden()


def audit(page, partition, row, source):
    """From a registry row, by links alone, to its scorecard, outcomes, corpus day and file."""
    page.goto("/assets/registry_row?view=lineage&lineageScope=upstream&lineageDepth=5")
    for asset in ("scorecard", "paper_shadow", "corpus", "prices"):
        expect(page.get_by_text(asset, exact=True).first).to_be_visible()
    page.goto(f"/assets/registry_row?view=partitions&partition={quote(partition)}")
    day = partition[-10:]
    expect(page.get_by_text(row["row_id"]).first).to_be_visible()
    page.get_by_role("link", name=f"scorecard {day}").click()
    expect(page.get_by_text("n_selection_days").first).to_be_visible()
    expect(page.get_by_text(row["corpus_hash"]).first).to_be_visible()
    page.get_by_role("link", name=f"basket_outcomes {day}").first.click()
    expect(page.get_by_text("shadow_basket")).to_be_visible()
    page.get_by_role("link", name=f"corpus {day}").click()
    expect(page.get_by_text(source).first).to_be_visible()
    assert page.request.get(row["report"], timeout=PATIENCE_SECONDS * 1000).ok
