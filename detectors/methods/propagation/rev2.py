"""REV2 (Kumar et al., WSDM 2018): raters whose ratings disagree with the fair ones.

A rater's fairness, an item's goodness and a rating's reliability are each defined by the other
two, and are iterated to a fixed point. The paper averages over many strengths of prior, and adds
a prior from the timing of ratings. Here there is one strength, and no timing.
"""

import numpy as np

from detectors.compiled import Doubles
from detectors.parts.relations.ratings import Propagation
from detectors.windows.contract import Findings

_PRIOR_RATINGS, _PRIOR_FAIRNESS = 1.0, 0.9


class Rev2(Propagation):
    """A rating sends its reliability to its rater, and its reliable part to its item."""

    widths = (2, 2)  # each with a count

    def sweep(self, rating: Doubles, rater: Doubles, item: Doubles, sent: Doubles) -> Doubles:
        agreement = 1 - np.abs(rating - _mean(item, 0)) / 2
        reliability, one = (_mean(rater, _PRIOR_FAIRNESS) + agreement) / 2, np.ones(len(rating))
        return np.stack([reliability, one, reliability * rating, one], axis=1)

    def read(self, rater: Doubles, item: Doubles) -> Findings:
        fairness = _mean(rater, _PRIOR_FAIRNESS)
        return Findings(-np.log(fairness), {"fairness": fairness, "goodness": _mean(item, 0)})


def _mean(evidence: Doubles, prior: float) -> Doubles:
    """The prior keeps a node with few ratings from the extremes."""
    return (evidence[:, 0] + _PRIOR_RATINGS * prior) / (evidence[:, 1] + _PRIOR_RATINGS)
