"""AddGraph's selective negative sampling, and its margin loss."""

import numpy as np
import torch
from torch import Tensor

from detectors.compiled import Flags, Ints, kernel, mix
from detectors.graph.snapshots import Snapshot


@kernel
def draw_strangers(src: Ints, dst: Ints, known: int, first_event: int, seed: int) -> Ints:
    """Draw for each edge one slot, uniformly among the nodes seen up to that edge.

    ``known`` is the number of nodes before the first edge. A draw depends on the seed and the
    edge's place in the stream alone, so there is no generator to save.
    """
    strangers = np.empty(len(src), np.int64)
    stream = mix(np.uint64(seed))
    for i in range(len(src)):
        known = max(known, src[i] + 1, dst[i] + 1)
        strangers[i] = mix(stream + np.uint64(first_event + i)) % np.uint64(known)
    return strangers


def corrupt(snapshot: Snapshot, slots: Ints, rng: np.random.Generator) -> tuple[Flags, Flags]:
    """Choose which end of each edge its stranger replaces.

    The source goes with probability ``d_src / (d_src + d_dst)``, by degree in the snapshot.

    Parameters
    ----------
    slots
        Shape ``(3, edges)``: sources, targets and strangers.

    Returns
    -------
    replaces_src
        Whether the source is the end replaced.
    usable
        Whether the result is neither a self-loop nor an edge of the snapshot.
    """
    src, dst, stranger = slots
    src_degree, dst_degree = snapshot.degree[snapshot.find(slots[:2])]
    replaces_src = rng.random(len(src)) * (src_degree + dst_degree) < src_degree
    kept = np.where(replaces_src, dst, src)
    return replaces_src, (stranger != kept) & (snapshot.links(kept, stranger) < 0)


def margin_loss(real: Tensor, negative: Tensor, *, margin: float, selective: bool) -> Tensor:
    """The mean of ``max(0, margin + real - negative)``.

    With ``selective``, a pair whose real edge looks the odder is left out, as in the paper,
    since that edge may itself be an anomaly.

    Examples
    --------
    >>> real, negative = torch.tensor([0.0, 3.0]), torch.tensor([0.5, 0.0])
    >>> [margin_loss(real, negative, margin=1, selective=s).item() for s in (False, True)]
    [2.25, 0.25]
    """
    hinge = torch.relu(margin + real - negative)
    return (hinge * (real <= negative) if selective else hinge).mean()
