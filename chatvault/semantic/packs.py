"""A pack is an immutable batch of vectors, at one byte a dimension, sorted by the keys of their texts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from chatvault.index.arrays import Array


def _quantized(vectors: Array) -> tuple[Array, Array]:
    scales = (np.abs(vectors).max(axis=1) / 127).clip(min=1e-9)
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales


class Pack(NamedTuple):
    keys: Array
    codes: Array
    scales: Array

    @classmethod
    def of(cls, vectors: Mapping[int, Array]) -> Self:
        keys = sorted(vectors)
        return cls(np.array(keys, np.uint64), *_quantized(np.array([vectors[key] for key in keys])))

    @classmethod
    def merged(cls, packs: Sequence["Pack"]) -> Self:
        keys, firsts = np.unique(np.concatenate([pack.keys for pack in packs]), return_index=True)
        codes, scales = np.concatenate([p.matrix for p in packs]), np.concatenate([p.scales for p in packs])
        return cls(keys, codes[firsts], scales[firsts])

    def where(self, mask: Array) -> "Pack":
        return Pack(self.keys[mask], self.matrix[mask], self.scales[mask])

    @property
    def matrix(self) -> Array:
        return self.codes.reshape(len(self.keys), -1)

    def similarities(self, vector: Array) -> Array:
        """The cosine of each vector with this one."""
        import simsimd  # numpy multiplies small integers three times slower

        codes, scales = _quantized(vector[None])
        cosines: Array = np.asarray(simsimd.cdist(codes, self.matrix, "dot"), np.float32).ravel() * self.scales
        cosines *= scales[0]
        return cosines
