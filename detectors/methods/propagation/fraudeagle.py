"""FraudEagle (Akoglu et al., ICWSM 2013): raters who praise bad items and run down good ones.

Raters are honest or not, items are good or bad, and loopy belief propagation infers both from
the signs of the ratings. Here a rating between the ends of the scale is partly of each sign,
fraud is rare beforehand, and messages are damped.
"""

import numpy as np

from detectors.compiled import Doubles
from detectors.parts.relations.ratings import Propagation
from detectors.windows.contract import Findings

_SLIP, _PRIOR_FRAUD = 0.1, -2.0
_PRAISE = np.array([[1 - _SLIP, _SLIP], [2 * _SLIP, 1 - 2 * _SLIP]])
"""How well praise suits an honest rater and a fraud, by row, and a good and a bad item."""


class FraudEagle(Propagation):
    """A rating sends its rater log odds of fraud, and its item log odds of being bad."""

    sweeps = 20

    def sweep(self, rating: Doubles, rater: Doubles, item: Doubles, sent: Doubles) -> Doubles:
        suits = 0.5 + (_PRAISE - 0.5)[..., None] * rating
        # An end's belief goes along a rating without what that rating told it.
        fraud, bad = _PRIOR_FRAUD + rater[:, 0] - sent[:, 0], item[:, 0] - sent[:, 1]
        messages = _message(suits, bad), _message(suits.swapaxes(0, 1), fraud)
        return (sent + np.stack(messages, axis=1)) / 2

    def read(self, rater: Doubles, item: Doubles) -> Findings:
        fraud = _PRIOR_FRAUD + rater[:, 0]
        return Findings(np.arcsinh(fraud), {"fraud": _chance(fraud), "bad": _chance(item[:, 0])})


def _message(suits: Doubles, log_odds: Doubles) -> Doubles:
    """Log odds of the table's second row, given those of its second column."""
    first, second = suits[:, 0] + (suits[:, 1] - suits[:, 0]) * _chance(log_odds)
    found: Doubles = np.log(second / first)
    return found


def _chance(log_odds: Doubles) -> Doubles:
    found: Doubles = (1 + np.tanh(log_odds / 2)) / 2
    return found
