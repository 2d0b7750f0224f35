"""The ``oddedge`` command: parse, check, run, and turn a fault into one message."""

import logging
import os
import signal
import sys
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from detectors.errors import InvalidOptionError, OddedgeError
from stream.cli import check, files, service, triage
from stream.cli.logs import start_logging
from stream.errors import SettingsError
from stream.settings import SECRETS, Settings
from stream.settings.sources import load
from stream.triage.text import printable


def command() -> NoReturn:
    """Run, and leave at once. With torch loaded, Python takes half a second to take itself down."""
    # Arrow, BLAS and torch would each start a thread for every core, whatever a container's quota.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    status = main()
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    os._exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 2 for a wrong setting, and 1 for any other fault."""
    try:
        return _dispatch(argv)
    except OddedgeError as error:
        print(f"oddedge: {printable(str(error))}", file=sys.stderr)
        return _status(error)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Whoever read our output has had enough. Keep the flush at exit from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _status(error: OddedgeError) -> int:
    return 2 if isinstance(error, SettingsError | InvalidOptionError) else 1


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
    meaning = Settings.model_fields["log_format"].description
    for sub in menu.choices.values():
        sub.add_argument("--log-format", default=SUPPRESS, metavar="VALUE", help=meaning)
    return parser


def _dispatch(argv: Sequence[str] | None) -> int:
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
        start_logging(checked.log_format)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
        try:
            arguments.action(checked, arguments)
        except OddedgeError as error:
            if checked.log_format != "json":
                raise
            logging.getLogger(__name__).error("%s", error)
            return _status(error)
    return 0
