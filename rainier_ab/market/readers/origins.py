"""Where each stored file lay and how it was read, so that `repair` can read it again."""

from collections.abc import Sequence

import pyarrow as pa
from pydantic import TypeAdapter

from rainier_ab.market.draft import Draft
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.store.tables import Table

# For each ingest that changed something, a row for each file or folder, and one with no path for
# any other source. `options` is JSON.
ORIGINS = Table(
    "origins", pa.schema({"path": pa.string(), "options": pa.string()}), part_rows=10_000
)
OPTIONS = TypeAdapter(Options)


def record_origins(draft: Draft, batches: Sequence[Batch], options: Options) -> None:
    if not any(map(len, draft.added.values())):
        return
    text = OPTIONS.dump_json(options, exclude={"now"}, exclude_defaults=True).decode()
    paths = dict.fromkeys(batch.path and str(batch.path) for batch in batches)
    rows = [{"path": path, "options": text} for path in paths]
    draft.add(ORIGINS, pa.Table.from_pylist(rows, ORIGINS.schema))
