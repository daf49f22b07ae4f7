"""The list of commands in `--help`, by task."""

from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Start": "demo init",
    "Data": "ingest status show confirm backfill repair",
    "Experiments": "validate run judge report promote rollback",
    "Tracing": "explain replay compare",
    "The screener": "rank export import-registry",
    "Daily operation": "ui shadow worker",
    "Rule strategies": "primitives check backtest tune paper halt resume halts",
    "Language models": "thesis evaluate draft critique post-mortem",
    "Research": "research research-log propose changes approve reject undo",
    "Editors": "schema",
}


class BySection(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(limit=200))
                for name in names.split()
            ]
            with formatter.section(title):
                formatter.write_dl(rows)
