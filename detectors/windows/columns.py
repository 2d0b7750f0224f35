"""Attributes and ready-made vectors as columns of numbers."""

from collections.abc import Mapping

import msgspec
import numpy as np

from detectors.compiled import Doubles, Floats, Keys, mix
from detectors.errors import InvalidEdgesError

Values = Mapping[str, tuple[Doubles, Keys]]
"""By name, an attribute's numbers and categories, as :class:`Attribute` has them."""

_BUCKETS = 8


class Columns(msgspec.Struct):
    """The attributes met so far, in that order, each a number or not as its first value was.

    Once they are ``fixed``, later ones are left out.
    """

    is_number: dict[str, bool] = {}
    vector_width: int = 0
    fixed: bool = False

    @property
    def width(self) -> int:
        """One column for a number, a few for a category, and then the vector's."""
        return sum(1 if each else _BUCKETS for each in self.is_number.values()) + self.vector_width

    def meet(self, values: Values, vector: Floats | None) -> None:
        """Give columns to what has none yet."""
        if vector is not None and np.isfinite(vector).any():
            if self.vector_width not in (0, vector.shape[1]):
                raise InvalidEdgesError(
                    f"vectors have had {self.vector_width} numbers, but these have "
                    f"{vector.shape[1]}"
                )
            self.vector_width = self.vector_width if self.fixed else vector.shape[1]
        firsts = (
            (int((category != 0).argmax()), name)
            for name, (_, category) in values.items()
            if not self.fixed and name not in self.is_number and category.any()
        )
        for row, name in sorted(firsts):
            self.is_number[name] = bool(np.isfinite(values[name][0][row]))

    def encode(self, rows: int, values: Values, vector: Floats | None) -> Floats:
        """Numbers on a logarithmic scale, categories hashed, and NaN for what is missing."""
        found, at = np.full((rows, self.width), np.nan, np.float32), 0
        for name, is_number in self.is_number.items():
            if name in values and is_number:
                found[:, at] = np.arcsinh(values[name][0])
            elif name in values:
                # Each value is a pattern of signs, which two share less often than a bucket.
                category = values[name][1][:, None]
                bits = mix(category) >> np.arange(_BUCKETS, dtype=np.uint64) & np.uint64(1)  # type: ignore[arg-type]
                found[:, at : at + _BUCKETS] = np.where(category != 0, bits - 0.5, np.nan)
            at += 1 if is_number else _BUCKETS
        if vector is not None and self.vector_width == vector.shape[1]:
            found[:, at:] = vector
        return found

    def scale(self, encoded: Floats) -> Floats:
        """In place: standardise numbers, scale vectors as a whole, and fill gaps with zero."""
        at = 0
        for is_number in self.is_number.values():
            if is_number and len(known := encoded[np.isfinite(encoded[:, at]), at]):
                encoded[:, at] = (encoded[:, at] - known.mean()) / (known.std() + 1e-4)
            at += 1 if is_number else _BUCKETS
        encoded[~np.isfinite(encoded)] = 0
        if (vector := encoded[:, at:]).any():
            vector /= np.abs(vector).max()  # so that no square overflows
            vector /= np.sqrt(np.square(vector).mean())
        return encoded
