import json

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from benchmarks.retrieval import search_quality
from rainier_ab.candidates.skill.settings import Retrieval
from rainier_ab.errors import RainierError
from rainier_ab.llm import encoders
from rainier_ab.store.tables import Store
from rainier_ab_tests.llm.stand_in import local_model_url

pytestmark = pytest.mark.local_model


@pytest.fixture(autouse=True)
def may_download():
    local_model_url()


def test_real_embeddings_find_more_than_words_and_are_stored(tmp_path, monkeypatch):
    store = Store(tmp_path)
    by_words, hybrid = search_quality(store, embedding_model=None), search_quality(store)
    assert hybrid[1] > by_words[1] + 0.1
    monkeypatch.setattr(encoders, "_load", None)
    assert search_quality(store) == hybrid


def test_a_reranker_is_loaded_from_a_folder(tmp_path):
    """Its network is a toy, which counts one word. The tokenizer and the runtime are real."""
    import onnx.parser

    snapshot_download(Retrieval().embedding_model, allow_patterns=["*.json"], local_dir=tmp_path)
    vocabulary = json.loads((tmp_path / "tokenizer.json").read_bytes())["model"]["vocab"]
    weights = np.zeros((len(vocabulary), 1), np.float32)
    weights[vocabulary["profit"]] = 1
    network = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 12]>
        count (int64[b, n] input_ids, int64[b, n] attention_mask) => (float[b, 1] logits) {
            each = Gather(weights, input_ids)
            logits = ReduceSum<axes = [1], keepdims = 0>(each)
        }""")
    network.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    (tmp_path / "onnx").mkdir(exist_ok=True)
    onnx.save(network, tmp_path / "onnx" / "model.onnx")
    scores = encoders.rerank_scores(str(tmp_path), "news", ["loss", "profit on profit", "profit"])
    assert scores.tolist() == [0, 2, 1]


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(RainierError, match="could not be loaded"):
        encoders.rerank_scores(str(tmp_path), "news", ["loss"])
