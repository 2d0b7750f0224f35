"""Stopping in good order."""

import signal
from threading import Event, Thread


def stop_on_signal() -> Event:
    """An event that SIGTERM or Ctrl-C sets. A second signal ends the process at once."""
    stop = Event()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # The handler may have interrupted a wait that holds the event's lock.
        Thread(target=stop.set).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return stop
