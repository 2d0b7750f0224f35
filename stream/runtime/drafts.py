"""Writing a file so that it appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stream.errors import SettingsError


def require_distinct(*paths: Path | str | None) -> None:
    """Stop if one file is named for two purposes, since writing would destroy it."""
    given = [Path(path).resolve() for path in paths if path]
    if len(set(given)) < len(given):
        raise SettingsError("the files read and written must all be different files")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft that becomes the file only if all goes well."""
    if path.exists() and not path.is_file():
        raise SettingsError(f"cannot write {path}: it is not a regular file")
    try:
        with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".oddedge-") as folder:
            yield (draft := Path(folder, "draft"))
            draft.replace(path.resolve())
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise SettingsError(f"cannot write {path}: {reason}") from None
