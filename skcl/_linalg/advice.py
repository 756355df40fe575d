"""What to tell a user whose model does not fit into memory."""

import math
from dataclasses import dataclass

from skcl._linalg.cholesky import STRIP_ROWS
from skcl._linalg.moments import CHUNK_ROWS

MOST_LANDMARKS = 8192  # more are slow, and gain little
_SHARE_TO_USE = 0.75  # of the available memory, which will not be quite the same at the next try
_LEAST_WIDTH = 100


@dataclass(frozen=True)
class Narrower:
    """Advises a width, of landmarks or of the random layer, that fits for any number of rows.

    At width w an update has the old sums and factor and the new ones, or a buffer of up to 1.25 w
    rows. Either is under 3 w² numbers. The rest are matrices with w as one side.
    """

    parameter: str
    bytes_each: int
    n_features: int
    n_targets: int
    most: float = math.inf

    @classmethod
    def landmarks(cls, n_features: int, n_targets: int) -> "Narrower":
        return cls("n_landmarks", 8, n_features, n_targets, MOST_LANDMARKS)  # always in float64

    def _width_within(self, n_bytes: int) -> int:
        room = max(0, _SHARE_TO_USE * n_bytes / self.bytes_each)
        other_sides = 6 * self.n_targets + 2 * self.n_features + 2 * (CHUNK_ROWS + STRIP_ROWS)
        # The root of 3 w² + other_sides w = room.
        width = (math.sqrt(other_sides**2 + 12 * room) - other_sides) / 6
        return int(min(width, self.most)) // _LEAST_WIDTH * _LEAST_WIDTH

    def __call__(self, available_bytes: int) -> str:
        width = self._width_within(available_bytes)
        if width == 0:
            return "That is too little at any useful width. Free some memory."
        return (
            f"It fits with {self.parameter}={width}, which is width={width} for an ImageClassifier "
            f"and --width {width} in the shell. Give that to a new model, or to refit if the model "
            "has kept its rows."
        )
