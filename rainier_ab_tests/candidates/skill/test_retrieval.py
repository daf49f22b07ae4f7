from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from rainier_ab.candidates.skill import retrieval
from rainier_ab.candidates.skill.retrieval import DocumentIndex
from rainier_ab.candidates.skill.settings import Retrieval
from rainier_ab.llm.call_log import estimate_tokens
from rainier_ab.market.tables import DOCUMENTS
from rainier_ab.store.tables import Store
from rainier_ab_tests.candidates.skill.scripts import DAY, document


@pytest.fixture
def retrieve(tmp_path):
    def texts(documents, **settings):
        table = pa.Table.from_pylist(documents, DOCUMENTS.schema).sort_by("date")
        chosen = Retrieval(**{"embedding_model": None, "query": "guidance"} | settings)
        return [
            each.text for each in DocumentIndex(table, Store(tmp_path)).retrieve("A", DAY, chosen)
        ]

    return texts


def test_the_filter_is_never_relaxed(retrieve):
    outside = [
        document(DAY + timedelta(1), "A", "guidance tomorrow"),
        document(DAY - timedelta(61), "A", "guidance long ago"),
        document(DAY, "AA,B", "guidance of others"),
        document(DAY, "", "guidance of no one"),
    ]
    assert retrieve(outside) == []
    inside = [document(DAY, "A,B", "a picnic"), document(DAY - timedelta(60), "A", "new guidance")]
    assert retrieve(outside + inside) == ["new guidance", "a picnic"]
    assert retrieve(inside, source_types=["note"]) == []


def test_later_documents_do_not_change_the_order(retrieve):
    known = [
        document(DAY, "A", text) for text in ("lawsuit", "recall", "recall two", "x", "y", "z")
    ]
    later = [document(DAY + timedelta(1), "A", f"lawsuit {n}") for n in range(50)]
    expected = retrieve(known, query="lawsuit recall")
    assert expected[0] == "lawsuit"
    assert retrieve(known + later, query="lawsuit recall") == expected


def test_duplicates_are_dropped(retrieve):
    story = "Acme raised its guidance for the year after strong orders in Europe and Asia"
    copies = [story, story, f"(Wire) {story.upper()}.", "Acme cut its guidance"]
    assert len(retrieve([document(DAY, "A", text) for text in copies])) == 2


def test_a_long_document_gives_its_best_passages_within_the_budget(retrieve):
    filler = [f"word{n}" for n in range(3000)]
    long = document(DAY, "A", " ".join([*filler[:2000], "guidance", *filler[2000:]]))
    found = retrieve([long], token_budget=600)
    assert "guidance" in found[0]
    assert 400 < sum(map(estimate_tokens, found)) <= 600


@pytest.mark.parametrize("query", ['NEAR("a" OR', "*", "text: -guidance"])
def test_a_query_is_only_words(retrieve, query):
    assert retrieve([document(DAY, "A", "guidance")], query=query) == ["guidance"]


def test_without_the_extra_it_searches_by_words(retrieve, monkeypatch):
    monkeypatch.setattr(retrieval, "can_embed", lambda: False)
    documents = [document(DAY, "A", text) for text in ("guidance", "a picnic")]
    assert retrieve(documents, embedding_model="no/such-model") == ["guidance", "a picnic"]


def test_a_reranker_orders_the_best_candidates(retrieve, monkeypatch):
    def longest_first(model, query, texts):
        return np.array([float(len(text)) for text in texts])

    monkeypatch.setattr(retrieval, "rerank_scores", longest_first)
    texts = ["guidance", "some new guidance", "a long account of the annual picnic"]
    found = retrieve([document(DAY, "A", text) for text in texts], reranker="it", candidates=2)
    assert found == ["some new guidance", "guidance"]
