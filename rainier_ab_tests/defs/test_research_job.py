from rainier_ab.defs.research import research_job
from rainier_ab.defs.resources import workspace_resource
from rainier_ab.search.research.log import Step, read_records
from rainier_ab.services.research import run_research
from rainier_ab_tests.defs.harness import QUIET, Daemon
from rainier_ab_tests.search.proposing import planted


def test_the_job_runs_the_same_loop_and_the_sensor_passes_over_its_rows(tmp_path):
    workspace, twin = planted(tmp_path / "job"), planted(tmp_path / "twin")
    config = {"ops": {"search": {"config": {"file": "start", "steps": 3, "evaluations": 64}}}}
    resources = {"rainier": workspace_resource(workspace.root)}
    assert research_job.execute_in_process(QUIET | config, resources=resources).success
    assert (
        read_records(workspace.store, Step)
        == run_research(twin, "start", steps=3, evaluations=64).steps
    )
    assert len(list(workspace.root.glob("reports/research-*.html"))) == 1
    assert Daemon(workspace).tick("registry_sensor").skip_message.startswith("0 partitions")
