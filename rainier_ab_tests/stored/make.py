"""Make the stored workspace of today's format: python -m rainier_ab_tests.stored.make

Once a format is released its archive is never made again. A new format adds an archive.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import rainier_ab as ab
from rainier_ab.store.manifest import FORMAT_VERSION
from rainier_ab_tests.support import SMALL_MARKET, write_spec

MARKET = replace(SMALL_MARKET, symbols=50, sessions=220, warm_up=90, edge=0.03)
EXTRAS = {
    "vix.csv": "date,value\n2025-12-30,14.5\n",
    "stocks.csv": "symbol,name,sector\nSYN0000,Synthetic Zero,Energy\n",
    "note.md": "---\ndate: 2025-12-30\ntickers: [SYN0000]\n---\nA made-up note.\n",
}


def make(archive):
    with TemporaryDirectory() as name:
        sources, root = Path(name, "sources"), Path(name, "workspace")
        MARKET.write(sources)
        for file, text in EXTRAS.items():
            (sources / file).write_text(text)
        ab.init_workspace(root)
        for example in (root / "experiments").rglob("*.yaml"):
            if example.name != "champion.yaml":
                example.unlink()
        (root / "rainier.yaml").write_text("synthetic: true\n")
        workspace = ab.open_workspace(root)
        ab.ingest(workspace, sources)
        spec = write_spec(workspace, status="active", guardrails=[])
        ab.run(workspace, spec)
        ab.judge(workspace, spec)
        ab.promote(workspace, spec, "mf80")
        # A later revision, so that the runs replay on what is no longer current.
        correction = Path(name, "SPY.csv")
        correction.write_text("date,open,high,low,close\n2025-06-02,100,102,99,101\n")
        ab.ingest(workspace, correction)
        with ZipFile(archive, "w", ZIP_DEFLATED) as packed:
            for path in sorted(root.rglob("[!.]*.*")):
                packed.write(path, path.relative_to(root))


if __name__ == "__main__":
    make(Path(__file__).with_name(f"format-{FORMAT_VERSION}.zip"))
