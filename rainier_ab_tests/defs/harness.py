"""Dagster's daemon, played in this process one tick at a time."""

import os
from contextlib import chdir

import dagster as dg

from rainier_ab.defs.batching import RANGE_TAGS
from rainier_ab.defs.definitions import build_definitions
from rainier_ab.defs.partitions import Candidates, candidate_key
from rainier_ab.launcher import EMBEDDED_INSTANCE

QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}


def embedded_instance(workspace):
    home = workspace.store.folder / "dagster"
    home.mkdir(exist_ok=True)
    (home / "dagster.yaml").write_bytes(EMBEDDED_INSTANCE.read_bytes())
    with chdir(workspace.root):
        instance = dg.DagsterInstance.from_config(str(home))
        assert instance.run_storage and instance.schedule_storage
    return instance


class Daemon:
    def __init__(self, workspace, instance=None):
        self.workspace, self.instance = workspace, instance or embedded_instance(workspace)
        self.definitions = build_definitions(workspace)
        self.repository = self.definitions.get_repository_def()
        self.cursors, self.results = {}, []

    def tick(self, name):
        for path in self.workspace.experiments.rglob("*.yaml"):
            if path.stat().st_mtime > 1e9:
                os.utime(path, (aged := path.stat().st_mtime - 1e9, aged))
        with dg.build_sensor_context(
            instance=self.instance,
            cursor=self.cursors.get(name),
            repository_def=self.repository,
            resources={"root": self.definitions.resources["root"]},
        ) as context:
            tick = self.repository.get_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = tick.cursor
        for event in tick.asset_events:
            self.instance.report_runless_asset_event(event)
        return tick

    def launch(self, request):
        job, assets = request.job_name or "experiment_days", request.asset_selection
        return self._execute(job, assets, request.tags, request.run_config)

    def settle(self):
        """Tick and launch until nothing is left to start. This gives the results of the runs."""
        before, idle = len(self.results), 0
        while idle < 2:
            assert len(self.results) < before + 40, "the sensors never rest"
            idle += 1
            for name in ("scrape_sensor", "spec_sensor"):
                for request in self.tick(name).run_requests:
                    self.launch(request)
                    idle = 0
        return self.results[before:]

    def backfill(self, assets, keys, first, last=None):
        """As the UI launches it."""
        Candidates(self.instance).add(keys)
        keys = list(map(Candidates(self.instance).name, keys))
        ends = f"{keys[0]}|{first}", f"{keys[-1]}|{last or first}"
        tags = dict(zip(RANGE_TAGS, ends, strict=True))
        return self._execute("experiment_days", list(map(dg.AssetKey, assets)), tags)

    def _execute(self, job, assets, tags, config=None):
        result = self.repository.get_job(job).execute_in_process(
            QUIET | (config or {}),
            self.instance,
            asset_selection=assets,
            tags=tags,
            raise_on_error=False,
        )
        self.results.append(result)
        return result

    def shown(self, asset, partition=None):
        return shown(self.instance, asset, partition)

    def check(self, asset, name):
        return check(self.instance, asset, name)


def shown(instance, asset, partition=None):
    """The metadata of a partition's latest materialization, or None. It may go by key."""
    if partition and "|" in partition:
        key, day = partition.split("|")
        partition = f"{Candidates(instance).name(key)}|{day}"
    wanted = dg.AssetRecordsFilter(dg.AssetKey(asset), partition and [partition])
    for record in instance.fetch_materializations(wanted, limit=1).records:
        return {name: plain(each) for name, each in record.asset_materialization.metadata.items()}
    return None


def check(instance, asset, name):
    """The faults of a check's latest evaluation, or None."""
    key = dg.AssetCheckKey(dg.AssetKey(asset), name)
    record = instance.get_latest_asset_check_evaluation_record(key)
    if not (record and record.evaluation):
        return None
    faults = plain(record.evaluation.metadata["faults"])
    assert record.evaluation.passed == (faults == "none")
    return [] if faults == "none" else [row["fault"] for row in faults]


def plain(value):
    is_table = isinstance(value, dg.TableMetadataValue)
    return [record.data for record in value.records] if is_table else value.value


def materialized(results, asset):
    """The partitions of an asset that these runs materialized, as (candidate id, day) or days."""
    keys = [
        event.materialization.partition
        for result in results
        for event in result.get_asset_materialization_events()
        if event.asset_key == dg.AssetKey(asset)
    ]
    return sorted(
        (candidate_key(key[:-11]).partition("@")[0].partition(".")[2], key[-10:])
        if "|" in key
        else key
        for key in keys
    )


def keys_of(plan):
    return [plan.experiment.key(each) for each in plan.experiment.candidates]
