"""Search by words, and with real embeddings, on a small model-written and model-labelled set."""

from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import yaml

from benchmarks.measuring import print_table
from rainier_ab.candidates.skill.retrieval import DocumentIndex
from rainier_ab.candidates.skill.settings import Retrieval
from rainier_ab.market.tables import DOCUMENTS
from rainier_ab.store.tables import Store

TOPICS = yaml.safe_load(Path(__file__).with_name("retrieval_set.yaml").read_bytes())


def search_quality(store, **settings):
    """Recall in the first 4 and the first 8, and the mean reciprocal rank of the first hit."""
    index = DocumentIndex(DOCUMENTS.schema.empty_table(), store)
    texts = sorted(text for topic in TOPICS for text in topic["texts"])
    scores = []
    for topic in TOPICS:
        for query in topic["queries"]:
            order = index.rank(texts, Retrieval(query=query, candidates=len(texts), **settings))
            hits = [texts[at] in topic["texts"] for at in order]
            recalls = [sum(hits[:count]) / sum(hits) for count in (4, 8)]
            scores.append([*recalls, 1 / (hits.index(True) + 1)])
    index.save()
    return [fmean(column) for column in zip(*scores, strict=True)]


if __name__ == "__main__":
    searches = {"words": {"embedding_model": None}, "words and embeddings": {}}
    with TemporaryDirectory() as folder:
        rows = [
            [name, *(f"{score:.2f}" for score in search_quality(Store(Path(folder)), **settings))]
            for name, settings in searches.items()
        ]
    print_table(["search", "recall at 4", "recall at 8", "mean reciprocal rank"], rows)
