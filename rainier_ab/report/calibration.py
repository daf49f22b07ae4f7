"""The golden evaluation of a skill, as a page."""

from collections import Counter
from pathlib import Path

import plotly.graph_objects as go

from rainier_ab.report.page import write_page
from rainier_ab.report.plots import BENCHMARK, CHAMPION, styled
from rainier_ab.services.requests import service
from rainier_ab.theses.golden_metrics import Evaluation, Group
from rainier_ab.workspace import Workspace

MOST_MISSES = 10
_TITLES = {
    "direction_accuracy": "Direction accuracy",
    "size_accuracy": "Size accuracy",
    "calibration_error": "Calibration error",
    "confident_precision": "Precision at confidence 0.70 or more",
    "cancellation_rate": "Cancellations",
    "target_error": "Target error",
}


@service
def write_calibration_report(workspace: Workspace, evaluation: Evaluation) -> Path:
    """Save what `evaluate_skill` gave as a page in reports/skills/, and give its path."""
    misses = [case for case in evaluation.cases if case.direction and not case.is_right]
    misses.sort(key=lambda case: (-(case.confidence or 0.0), -abs(case.net_return)))
    name = f"{Path(evaluation.skill).stem}-{evaluation.skill_yaml_sha[:8]}.html"
    return write_page(
        workspace.root / "reports" / "skills" / name,
        "calibration.html",
        evaluation=evaluation,
        titles=_TITLES,
        curve=_curve(evaluation.calibration_curve),
        misses=misses[:MOST_MISSES],
        cancellations=Counter(case.cancelled for case in evaluation.cases if case.cancelled),
        is_synthetic=workspace.settings.synthetic,
    )


def _curve(bands: list[Group]) -> go.Figure:
    ideal = go.Scatter(
        x=[0, 1],
        y=[0, 1],
        mode="lines",
        name="Perfectly calibrated",
        line={"color": BENCHMARK, "dash": "dot"},
        hoverinfo="skip",
    )
    observed = go.Scatter(
        x=[band.mean_confidence for band in bands],
        y=[band.accuracy for band in bands],
        error_y={
            "array": [band.interval[1] - band.accuracy for band in bands],
            "arrayminus": [band.accuracy - band.interval[0] for band in bands],
            "thickness": 1,
        },
        text=[f"{band.theses} theses" for band in bands],
        mode="lines+markers",
        name="The skill",
        line={"color": CHAMPION},
    )
    figure = go.Figure([ideal, observed])
    axis = {"range": [-0.02, 1.02], "tickformat": ".0%"}
    figure.update_xaxes(title_text="Stated confidence", **axis)
    figure.update_yaxes(title_text="Direction right", **axis)
    return styled(figure, 380)
