"""Taking a slot's checkpoints while it goes on scoring, and finding the newest good one."""

import errno
import gc
import logging
import os
import signal
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import IO

import msgspec

from detectors.state import State
from stream.checkpoint import files
from stream.checkpoint.binding import model_settings
from stream.checkpoint.journal import Journal, Place
from stream.checkpoint.store import Store
from stream.errors import ClusterError, DamagedError, StateError, UnreachableError
from stream.settings import Settings

_log = logging.getLogger(__name__)
_WRITE_S, _POLL_S = 1800, 0.01


def about(place: Place, settings: Settings) -> files.About:
    """What a checkpoint says of itself. With a model's settings, it can serve as one."""
    bare = Place(msgspec.structs.replace(place.entry, order=b"", labels=b""), place.offset)
    return {"settings": model_settings(settings), "place": msgspec.to_builtins(bare, str_keys=True)}


def place_of(said: files.About) -> Place:
    """The last journal entry that a checkpoint holds."""
    return msgspec.convert(said["place"], Place, str_keys=True)


class Keeper:
    """Keeps a slot's two newest checkpoints, and the journal back to the older of them."""

    def __init__(self, store: Store, binding: str, journal: Journal) -> None:
        self._store, self._binding, self._journal = store, binding, journal
        self._newest: Place | None = None
        self._pool = ThreadPoolExecutor(1, "checkpoint")
        self._trims = True

    @property
    def paths(self) -> list[str]:
        """The slot's checkpoints, newest first."""
        return self._store.checkpoints(self._binding, self._journal.slot)

    def require_known_format(self) -> None:
        """Refuse a later release's checkpoint, without fetching it."""
        for path in self.paths[:1]:
            with suppress(DamagedError):
                self._store.peek(path)

    def restore(self) -> tuple[State, Place] | None:
        """The newest checkpoint that is whole, if any is."""
        for path in self.paths:
            try:
                state, said = self._store.read(path)
            except DamagedError as error:
                _log.warning("%s. Trying the one before it", error)
                continue
            self._newest = place_of(said)
            return state, self._newest
        return None

    def take(self, state: State, place: Place, settings: Settings) -> Future[int]:
        """Start a checkpoint of committed state. The future gives its size once it is stored.

        The arrays may change as soon as this returns: a forked child writes them as they were.
        """
        with ExitStack() as stack:
            file = stack.enter_context(self._store.writing(self._path(place)))
            child = _write_in_child(file, state, about(place, settings))
            return self._pool.submit(self._publish, stack.pop_all(), child, place)

    def close(self) -> None:
        """Wait for a checkpoint that is under way."""
        self._pool.shutdown()

    def _path(self, place: Place) -> str:
        return self._store.path(self._binding, self._journal.slot, place.entry.number)

    def _publish(self, writing: ExitStack, child: int, place: Place) -> int:
        with writing:
            _wait_for(child)
        fallback, self._newest = self._newest or place, place
        kept = [self._path(fallback), self._path(place)]
        self._store.prune(self._binding, self._journal.slot, kept)
        if self._trims and 0 < fallback.entry.number < place.entry.number:
            try:
                self._journal.trim(fallback)
            except UnreachableError:
                pass
            except ClusterError as error:
                self._trims = False
                _log.warning("%s. The journal will grow until that is allowed", error)
        return self._store.size(self._path(place))


def _write_in_child(file: IO[bytes], state: State, said: files.About) -> int:
    if child := os.fork():
        return child
    # Only this thread lives on here, so nothing may run that could want another's lock.
    status = errno.EIO
    try:
        gc.disable()
        os.nice(5)  # scoring comes first
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        # If the worker is killed, its port and its connections must not stay open here.
        os.closerange(0, file.fileno())
        os.closerange(file.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        files.write(file, state, said)
        status = 0
    except OSError as error:
        status = error.errno or status
    finally:
        os._exit(status)


def _wait_for(child: int) -> None:
    deadline = time.monotonic() + _WRITE_S
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if time.monotonic() > deadline:
            os.kill(child, signal.SIGKILL)
        time.sleep(_POLL_S)
    if (status := os.waitstatus_to_exitcode(ended[1])) > 0:
        raise OSError(status, os.strerror(status))
    if status:
        raise StateError(
            f"the process that writes checkpoints was ended by {signal.Signals(-status).name}. "
            "It may have run out of memory: lower --memory, or give the worker more"
        )
