"""Names for the kinds of value that pass between the packages."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

T = TypeVar("T")

Label: TypeAlias = str | int | float | bool
Data: TypeAlias = ArrayLike | Iterable[object]  # features, images or labels, not yet checked
FilePath: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = int | np.random.RandomState | None
# A mapping is invariant in its key, so with `Label` there a caller's dict[str, T] would not fit.
ByLabel: TypeAlias = Mapping[Any, T]
Params: TypeAlias = Mapping[str, Any]  # what ``get_params`` returns
Record: TypeAlias = dict[str, Any]  # a JSON object
