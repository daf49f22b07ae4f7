"""How often `judge` promotes the keyless loop's finalist, on pure noise and on a planted rule.

Trading is free on noise. With costs, whatever trades less than the champion has a true edge.
"""

import argparse
from collections import Counter
from contextlib import redirect_stderr
from io import StringIO
from tempfile import TemporaryDirectory

import rainier_ab as ab
from benchmarks.measuring import print_table
from benchmarks.planted_market import EDGE, closes, workspace_with
from rainier_ab.progress import announce
from rainier_ab.search.plans import ResearchPlan
from rainier_ab.services.research import run_research
from rainier_ab.theses.golden_metrics import wilson_interval


def verdict(seed, edge, steps):
    with TemporaryDirectory() as folder, redirect_stderr(StringIO()):
        workspace = workspace_with(folder, closes(seed, edge))
        plan = ResearchPlan(seed=seed, steps=steps, evaluations=128, cost_bps=5 if edge else 0)
        if not (finalist := run_research(workspace, "start", plan).finalist):
            return "no finalist"
        return ab.judge(workspace, finalist.experiment_id).verdicts[0].verdict


def rate(hits, count):
    low, high = wilson_interval(hits, count) if count else (0, 1)
    return f"{hits} of {count}: {hits / max(1, count):.1%} ({low:.1%} to {high:.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noise", type=int, default=150, help="How many seeds.")
    parser.add_argument("--planted", type=int, default=20, help="How many seeds.")
    parser.add_argument("--steps", type=int, default=50)
    given, rows = parser.parse_args(), []
    for name, edge, seeds in [("pure noise", 0, given.noise), ("planted", EDGE, given.planted)]:
        counts = Counter()
        for seed in range(seeds):
            counts[verdict(seed, edge, given.steps)] += 1
            announce(f"{name}, after {seed + 1} seeds: {dict(counts)}")
        judged = seeds - counts["no finalist"]
        rows.append([name, rate(counts["promote"], seeds), rate(counts["promote"], judged)])
    print_table(["market", "promoted, of all runs (95% interval)", "of runs with a finalist"], rows)


if __name__ == "__main__":
    main()
