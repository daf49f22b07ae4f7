"""Every command of the last release, timed there and here in turn: none may get slower."""

import subprocess
import sys
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.every_command import answer, command_lines, name_of
from benchmarks.measuring import command, print_table
from rainier_ab.market.synthetic import SyntheticMarket
from rainier_ab_tests.llm.stand_in import StandIn

RELEASE = "ae3e447"
CHECKOUT = Path(__file__).parents[1]
MARKET = SyntheticMarket(seed=23, symbols=500, sessions=1_260, warm_up=130)


def one_round(folder, sources, packages, seconds):
    with StandIn(answer) as server:
        roots = [folder / str(at) / "workspace" for at in range(len(packages))]
        for lines in zip(*(command_lines(root, sources, server) for root in roots), strict=True):
            for root, line, package in zip(roots, lines, packages, strict=True):
                spent = command(root, *line.split(), PYTHONPATH=str(package)).seconds
                seconds[package, name_of(line)].setdefault(folder, spent)


def main(rounds=3):
    """The first round also compiles, so the least time of all the rounds is shown."""
    with TemporaryDirectory() as temporary, chdir(temporary):
        folder, seconds = Path(temporary), defaultdict(dict)
        packages = folder / "release", CHECKOUT
        archive = subprocess.check_output(
            ["git", "-C", CHECKOUT, "archive", "--prefix=release/", RELEASE]
        )
        subprocess.run(["tar", "-x"], input=archive, check=True)
        MARKET.write(sources := folder / "sources")
        for number in range(rounds):
            one_round(folder / f"round{number}", sources, packages, seconds)
    rows = []
    for name in dict.fromkeys(name for _, name in seconds):
        then, now = (min(seconds[package, name].values()) for package in packages)
        rows.append([f"`{name}`", f"{then:.2f}", f"{now:.2f}", f"{now / then:.2f}"])
    print_table(["command", "0.1.0, s", "now, s", "ratio"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
