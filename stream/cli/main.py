"""The ``oddedge`` command: parse, check, run, and turn a fault into one message."""

import logging
import os
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import NoReturn

from detectors.errors import InvalidOptionError, OddedgeError
from stream.cli import check, files, service, triage
from stream.errors import SettingsError
from stream.settings import SECRETS, Settings
from stream.settings.sources import load


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 2 for a wrong setting, and 1 for any other fault."""
    try:
        _dispatch(argv)
    except OddedgeError as error:
        print(f"oddedge: {error}", file=sys.stderr)
        return 2 if isinstance(error, SettingsError | InvalidOptionError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Whoever read our output has had enough. Keep the flush at exit from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message}. See `{self.prog} --help`")


def build_parser() -> ArgumentParser:
    """The parser of every command."""
    parser = _Parser(
        prog="oddedge",
        description="Find odd edges in a stream of who contacted whom.",
        epilog="Every setting also has an ODDEDGE_* variable, and a key in the --config file.",
    )
    parser.add_argument("--version", action="store_true", help="Print the version")
    menu = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in (service, check, triage, files):
        module.register(menu)
    return parser


def _dispatch(argv: Sequence[str] | None) -> None:
    top = build_parser()
    arguments, unknown = top.parse_known_args(argv)
    if unknown:
        getattr(arguments, "parser", top).error(
            f"unknown option or argument {unknown[0].partition('=')[0]}"
        )
    if arguments.version:
        from importlib.metadata import version

        print(version("oddedge"))
    elif "action" not in arguments:
        top.print_help()
    else:
        names = {*Settings.model_fields, *(f"{name}_file" for name in SECRETS)}
        flags = {name: value for name, value in vars(arguments).items() if name in names}
        checked = load(flags, os.environ, arguments.config)
        _start_logging()
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
        arguments.action(checked, arguments)


def _start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("stream").setLevel(logging.INFO)
    # The clients log each failed try to connect. The adapters report what came of it, once.
    for client in ("kafka", "librdkafka"):
        logging.getLogger(client).setLevel(logging.CRITICAL + 1)
