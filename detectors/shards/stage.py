"""What the stages share."""

from typing import ClassVar

import msgspec
import numpy as np

from detectors.contract import EdgeDetector, Options
from detectors.errors import InvalidOptionError
from detectors.lanes import LANES
from detectors.limits import MOST_SHARDS
from detectors.methods.oddgraph import OddGraph
from detectors.shards.letters import Run
from detectors.shards.mail import Kind, Mail

_RUN = msgspec.msgpack.Decoder(Run)


class Stage(OddGraph):
    """The default detector, of which a stage works only its own parts.

    What a stage holds and sends follows from the letters that it has had, and never from the
    order in which different senders' letters came, or from when it was told to work.

    Parameters
    ----------
    shards
        How many there are. Their addresses count from 0, and the judge's is the next.
    """

    name = "oddgraph"
    saved: ClassVar[tuple[str, ...]] = (*OddGraph.saved, "mail")  # type: ignore[assignment]
    # No stage has all that it would take to learn from a label.
    teach, choose = EdgeDetector.teach, EdgeDetector.choose

    def __init__(self, shards: int, address: int, options: Options | None) -> None:
        if not 2 <= shards <= MOST_SHARDS:
            raise InvalidOptionError(f"shards must be from 2 to {MOST_SHARDS}, but is {shards}")
        super().__init__(options)
        self._shards, self._address, self.mail = shards, address, Mail(address)

    @property
    def judge(self) -> int:
        """The judge's address."""
        return self._shards

    @property
    def edges(self) -> int:
        """How many edges of the stream this stage has come past."""
        return self._events

    def work(self) -> None:
        """Do all that the letters at hand allow."""

    def _run(self, number: int) -> Run:
        return _RUN.decode(self.mail.read(Kind.RUN, number).data)

    def _take_climate(self, number: int, run: Run) -> None:
        """Every stage adds up the same tallies in the same order, and so has the same climate."""
        if run.closes:
            tallies = self.mail.take(Kind.TALLY, number, np.float64).reshape(-1, LANES)
            self._graph.close_climate(run.beat, tallies.sum(axis=0))
