"""Naming a network's parameters by their pretrained values, as libraries rename them."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from skcl._compute import tensor_digest

_PIECES = (2, 3)  # a gated layer's two halves; a query, a key and a value


def _digest(tensor: Tensor) -> str:
    return tensor_digest(tensor)[:16]


def keys_of(parameters: Iterable[Tensor]) -> list[str]:
    """Return each parameter's hash, with a count that tells equal ones apart."""
    keys = []
    seen = Counter[str]()
    for digest in map(_digest, parameters):
        keys.append(f"{digest}-{seen[digest]}")
        seen[digest] += 1
    return keys


def rearranged(offset: Mapping[str, Tensor], start: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return `offset` under the keys of `start`, if a library has since split or fused tensors."""
    if offset.keys() == start.keys():  # which spares hashing the tensors again
        return dict(offset)
    pool: dict[str, deque[Tensor]] = defaultdict(deque)
    for key in sorted(offset, key=lambda key: int(key.partition("-")[2])):
        pool[key.partition("-")[0]].append(offset[key])

    def take(pieces: Iterable[Tensor]) -> list[Tensor]:
        """Remove and return the offsets of these pretrained tensors: of all, or of none."""
        digests = [_digest(piece) for piece in pieces]
        enough = all(len(pool[digest]) >= count for digest, count in Counter(digests).items())
        return [pool[digest].popleft() for digest in digests] if enough else []

    placed = {}
    for key, value in start.items():
        unchanged = take([value])
        if unchanged:
            placed[key] = unchanged[0]

    for key, value in start.items():
        alike = [k for k, v in start.items() if k not in placed and v.shape == value.shape]
        for count in _PIECES:
            if key in placed or value.ndim == 0:
                break
            once_separate = take(value.chunk(count))
            if once_separate:
                placed[key] = torch.cat(once_separate)
            elif len(alike) >= count:
                for once_fused in take([torch.cat([start[k] for k in alike[:count]])]):
                    placed.update(zip(alike, once_fused.chunk(count), strict=False))
    if placed.keys() != start.keys() or any(pool.values()):
        raise ValueError("The backbone does not have the parameters that were trained.")
    return placed
