"""The array types of the engine. Each has one cell for each row of the node table."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]
Counts: TypeAlias = NDArray[np.int64]
Ids: TypeAlias = NDArray[np.intp]


def grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    larger = np.zeros(size, array.dtype)
    larger[: len(array)] = array
    return larger


def bits_of(mask: Mask) -> int:
    """Two of these are tested for a common node far faster than two masks."""
    return int.from_bytes(np.packbits(mask).tobytes())
