"""The files that a command is given."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stream.errors import SettingsError
from stream.ingest.duplicates import id_bytes
from stream.ingest.files.history import History
from stream.runtime.drafts import replacing, require_distinct
from stream.runtime.setup import limits
from stream.settings import Settings


@dataclass(frozen=True, slots=True)
class Files:
    """The files of events, and the one that is to list their rejected rows."""

    paths: list[Path]
    rejected: Path | None = None

    def require_apart(self, *others: Path | str | None) -> None:
        """Stop if a file is named twice, or is also one of a command's other files."""
        if len({path.resolve() for path in self.paths}) < len(self.paths):
            raise SettingsError("a file of events is named twice")
        require_distinct(*self.paths, self.rejected, *others)

    @contextmanager
    def read(self, settings: Settings, **options: Any) -> Iterator[History]:
        """Read them all, for the length of a ``with`` block. See :class:`History`."""
        with ExitStack() as stack:
            if self.rejected:
                draft = stack.enter_context(replacing(self.rejected))
                options["rejected"] = stack.enter_context(draft.open("wb"))
            history = History(self.paths, settings, id_bytes=id_bytes(limits(settings)), **options)
        with closing(history):
            yield history
