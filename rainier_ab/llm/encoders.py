"""Local models that compare texts: embeddings, which are stored, and rerankers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np
from platformdirs import user_cache_path

from rainier_ab.arrays import Floats
from rainier_ab.digests import digest
from rainier_ab.errors import UnavailableError
from rainier_ab.extras import require_extra
from rainier_ab.store.log import Log
from rainier_ab.store.tables import Store

_VECTOR = np.dtype("<f4")
# Padding to a batch's longest text would make each result depend, slightly, on its neighbours.
_BATCH_SIZE = 1


@dataclass(frozen=True)
class Embedding:
    """One text's vector under one model, as little-endian 32-bit floats of length 1."""

    model: str
    text_hash: str
    vector: bytes


EMBEDDINGS = Log("embeddings", Embedding, part_rows=5_000)


def can_embed() -> bool:
    """Whether the `embeddings` extra is installed."""
    return find_spec("fastembed") is not None


class Embedder:
    """Compares texts with one model. Vectors are stored, so a replay loads no model."""

    def __init__(self, store: Store, model: str) -> None:
        self._store, self._model = store, model
        # Where two processes stored the same text, the first vector counts.
        stored = reversed(EMBEDDINGS.read(store, model=model))
        self._vectors = {each.text_hash: each.vector for each in stored}
        self._unsaved: list[Embedding] = []

    def similarities(self, query: str, texts: Sequence[str]) -> Floats:
        """The cosine of each text with the query."""
        hashes = [digest(text) for text in (query, *texts)]
        pairs = zip(hashes, (query, *texts), strict=True)
        if new := {key: text for key, text in pairs if key not in self._vectors}:
            made = _load(self._model, "embedding").embed(list(new.values()), _BATCH_SIZE)
            for key, vector in zip(new, made, strict=True):
                self._vectors[key] = (vector / np.linalg.norm(vector)).astype(_VECTOR).tobytes()
                self._unsaved.append(Embedding(self._model, key, self._vectors[key]))
        vectors = np.frombuffer(b"".join(map(self._vectors.__getitem__, hashes)), _VECTOR)
        matrix = vectors.reshape(len(hashes), -1).astype(np.float64)
        cosines: Floats = (matrix[1:] * matrix[0]).sum(axis=1)
        return cosines

    def save(self) -> None:
        """Store the vectors that were made since the last save."""
        if self._unsaved:
            with self._store.transaction() as transaction:
                EMBEDDINGS.append(transaction, self._unsaved)
            self._unsaved = []


def rerank_scores(model: str, query: str, texts: Sequence[str]) -> Floats:
    """A cross-encoder's score of each text. Higher is more relevant."""
    return np.fromiter(_load(model, "reranker").rerank(query, texts, _BATCH_SIZE), np.float64)


@cache
def _load(name: str, role: Literal["embedding", "reranker"]) -> Any:
    """One of fastembed's models, or a Hugging Face repository or folder with onnx/model.onnx."""
    require_extra("fastembed", "embeddings")
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from fastembed.rerank.cross_encoder import TextCrossEncoder

    encoder = TextEmbedding if role == "embedding" else TextCrossEncoder
    if name.lower() not in {known["model"].lower() for known in encoder.list_supported_models()}:
        pooling = {"pooling": PoolingType.MEAN, "normalization": True, "dim": 0}
        options = pooling if encoder is TextEmbedding else {}
        encoder.add_custom_model(name, sources=ModelSource(hf=name), **options)
    folder = name if Path(name).is_absolute() else None
    try:
        return encoder(
            name, str(user_cache_path("rainier-ab") / "models"), specific_model_path=folder
        )
    except Exception as error:
        raise UnavailableError(
            f"The {role} model {name!r} could not be loaded: {error} Check its name and the "
            "network, or set it to null."
        ) from None
