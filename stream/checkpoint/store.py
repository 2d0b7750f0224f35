"""Where checkpoints are kept: a folder, or any object store that fsspec reaches.

    STATE_DIR/NAME/BINDING/binding.json
    STATE_DIR/NAME/BINDING/slot-0/000000000042.safetensors

A checkpoint is named for the last journal entry that it holds.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from detectors.errors import OddedgeError
from detectors.state import State
from stream.checkpoint import files
from stream.errors import SettingsError, StateError
from stream.settings import Settings

_MARKER = "binding.json"
_HEAD_BYTES = 2**18


class Store:
    """One service's part of a state store. A file appears in it whole or not at all.

    Attributes
    ----------
    location
        ``--state-dir`` as messages give it, with any password or query left out.
    """

    def __init__(self, settings: Settings) -> None:
        home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
        url = settings.state_dir or f"{home}/oddedge"
        self.location = re.sub(r"(?<=://)[^/]*@|\?.*", "", url)
        try:
            self._fs, root = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise SettingsError(f"cannot use --state-dir {self.location}: {error}") from None
        self._is_local = isinstance(self._fs, LocalFileSystem)
        if self._is_local:
            self.location = root
        self._root = f"{root.rstrip('/')}/{settings.name}"

    def mark(self, binding: str, description: bytes) -> None:
        """Make a binding's folder. A store that has it is that binding's store."""
        with self.writing(f"{binding}/{_MARKER}") as file:
            file.write(description)

    def marks(self) -> dict[str, bytes]:
        """The bindings that have a folder here, each with its description."""
        found = {}
        for name in self._names("", r"[0-9a-f]{32}"):
            with self._trying("read"), suppress(FileNotFoundError):
                found[name] = self._fs.cat_file(f"{self._root}/{name}/{_MARKER}")
        return found

    def path(self, binding: str, slot: int, entry: int) -> str:
        """Where a checkpoint goes."""
        return f"{binding}/slot-{slot}/{entry:012d}.safetensors"

    def checkpoints(self, binding: str, slot: int) -> list[str]:
        """A slot's checkpoints, newest first."""
        names = self._names(folder := f"{binding}/slot-{slot}", r"\d+\.safetensors")
        return [f"{folder}/{name}" for name in reversed(names)]

    def prune(self, binding: str, slot: int, kept: list[str]) -> None:
        """Delete a slot's files, but for some and any later ones that a new owner has written."""
        folder = f"{binding}/slot-{slot}"
        for name in self._names(folder, r"\d+\.safetensors.*"):
            path = f"{folder}/{name}"
            if path not in kept and (path < max(kept) or path.startswith(max(kept))):
                self.remove(path)

    def peek(self, path: str) -> files.About:
        """What a checkpoint says of itself, without fetching all of it."""
        with (
            self._trying("read"),
            self._fs.open(f"{self._root}/{path}", block_size=_HEAD_BYTES) as file,
        ):
            return files.peek(file, self.shown(path))

    def read(self, path: str) -> tuple[State, files.About]:
        """Fetch and check a checkpoint."""
        with self._trying("read"):
            if self._is_local:
                with Path(self._root, path).open("rb") as file:
                    return files.read(file, self.shown(path))
            with tempfile.TemporaryFile() as file:
                self._fs.get_file(f"{self._root}/{path}", f"/dev/fd/{file.fileno()}")
                file.seek(0)
                return files.read(file, self.shown(path))

    def size(self, path: str) -> int:
        """A file's size in bytes."""
        with self._trying("read"):
            return int(self._fs.size(f"{self._root}/{path}"))

    def newest_bytes(self, binding: str, slot: int) -> int:
        """The size of a slot's newest checkpoint, or 0 if it has none."""
        return sum(map(self.size, self.checkpoints(binding, slot)[:1]))

    @contextmanager
    def writing(self, path: str) -> Iterator[IO[bytes]]:
        """Give a private local file, which takes the path only if all goes well."""
        with self._trying("write to"):
            if self._is_local:
                with _durably(Path(self._root, path)) as file:
                    yield file
                return
            # A file with no name leaves nothing behind, even after a kill.
            with tempfile.TemporaryFile() as file:
                yield file
                file.flush()
                file.seek(0)
                self._fs.put_file(f"/dev/fd/{file.fileno()}", f"{self._root}/{path}")

    def remove(self, path: str) -> None:
        """Delete a file or a folder, if it exists."""
        with self._trying("delete from"), suppress(FileNotFoundError):
            self._fs.rm(f"{self._root}/{path}", recursive=True)

    def shown(self, path: str) -> str:
        """A path as messages give it."""
        return f"{self.location.rstrip('/')}/{self._root.rpartition('/')[2]}/{path}"

    def _names(self, folder: str, pattern: str) -> list[str]:
        paths: list[str] = []
        with self._trying("read"), suppress(FileNotFoundError):
            paths = self._fs.ls(f"{self._root}/{folder}", detail=False)
        names = (path.rstrip("/").rpartition("/")[2] for path in paths)
        return sorted(name for name in names if re.fullmatch(pattern, name))

    @contextmanager
    def _trying(self, action: str) -> Iterator[None]:
        try:
            yield
        except OddedgeError:
            raise
        except Exception as error:  # each of fsspec's back ends has errors of its own
            reason = getattr(error, "strerror", None) or error
            raise StateError(
                f"cannot {action} the state store {self.location}: {reason}. "
                "Check --state-dir, and that the store is up, has space and allows this"
            ) from error


@contextmanager
def _durably(path: Path) -> Iterator[IO[bytes]]:
    for folder in reversed([each for each in path.parents if not each.exists()]):
        folder.mkdir(mode=0o700, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(".draft", f"{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
