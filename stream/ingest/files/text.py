"""Opening a file or standard input, and reading its text a block of whole lines at a time."""

import codecs
import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from stream.errors import InputError

STDIN = Path("-")
UNDECODED = "\uffff"
"""Stands for bytes that are not text. Unicode keeps it for such uses."""

_BLOCK_CHARS, _LINE_CHARS = 2**22, 2**23
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh9": "bz2"}

codecs.register_error("oddedge", lambda error: (UNDECODED, getattr(error, "end", 0)))


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """A file that can be read twice. A pipe is first copied to a temporary one."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it, as {path / '*'}")
    if path != STDIN and not path.exists():
        raise InputError(f"there is no file {path}")
    with sys.stdin.buffer if path == STDIN else path.open("rb") as file:
        if path != STDIN and file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy


class Text:
    """A file's text, uncompressed, with every kind of line end as a line feed."""

    def __init__(self, file: BinaryIO, encoding: str) -> None:
        magic = file.read(4)
        file.seek(0)
        compression = next(
            (c for start, c in _COMPRESSIONS.items() if magic.startswith(start)), None
        )
        binary = pa.input_stream(file, compression=compression) if compression else file
        encoding = "utf-8-sig" if encoding == "utf-8" else encoding
        self._text = io.TextIOWrapper(binary, encoding, errors="oddedge")

    def block(self) -> str:
        """The next few megabytes, or nothing at the end."""
        block = self._text.read(_BLOCK_CHARS)
        return block if not block or block.endswith("\n") else block + (self.line() or "\n")

    def line(self) -> str:
        """The next line. One too long to be a record is cut short, and so is rejected."""
        line = rest = self._text.readline(_LINE_CHARS)
        while rest and not rest.endswith("\n"):
            rest = self._text.readline(_LINE_CHARS)
        return line if not line or line.endswith("\n") else line + "\n"
