"""What requests mean, beside the words that they use. This needs the `local` extra."""

from itertools import groupby
from math import sqrt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from spantrial_evalrules.keyless import encoder

MEANING_SHARE = 0.5  # of the likeness of two requests; their words give the rest
AT_ONCE = 64


def with_embeddings(vectors: sparse.csr_array, texts: pa.Array) -> sparse.csr_array:
    """The TF-IDF `vectors` of `texts`, with further columns."""
    model, distinct = encoder.shared(), pc.dictionary_encode(texts)
    tokens = list(map(model.tokens, distinct.dictionary.to_pylist()))
    order, parts = sorted(range(len(tokens)), key=lambda at: len(tokens[at])), []
    for _, same_length in groupby((tokens[at] for at in order), len):
        rows = list(same_length)
        parts += [model.embed(rows[at : at + AT_ONCE]) for at in range(0, len(rows), AT_ONCE)]
    meanings = np.concatenate(parts)[np.argsort(order)[distinct.indices.to_numpy()]]
    meanings -= meanings.mean(axis=0)  # what all of an agent's requests share tells none apart
    meanings *= sqrt(MEANING_SHARE) / (np.linalg.norm(meanings, axis=1, keepdims=True) + 1e-6)
    return sparse.hstack([vectors * sqrt(1 - MEANING_SHARE), sparse.csr_array(meanings)], format="csr")
