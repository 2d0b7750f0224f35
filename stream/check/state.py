"""Probes of the state store, and of what the service's name is bound to."""

import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from stream.check.findings import Deployment, Finding, UntriedError, finding
from stream.checkpoint import binding as bindings
from stream.checkpoint.store import Store
from stream.errors import SettingsError, StateError
from stream.kafka.rights import DeniedError


def store(deployment: Deployment) -> Iterator[Finding]:
    """The store can be listed, written and deleted from."""

    def probe() -> str:
        store = Store(deployment.settings)
        store.marks()
        if Path(store.location).is_absolute():
            _try_folder(Path(store.shown("")))
        else:
            with store.writing(path := f"check-{uuid.uuid4().hex}"):
                pass
            store.remove(path)
        return f"{store.location} can be written"

    yield finding("state store", probe)


def binding(deployment: Deployment) -> Iterator[Finding]:
    """If the service has run, these settings fit what it stored."""
    settings = deployment.settings

    def probe() -> str:
        try:
            if not (bound := bindings.current(deployment.client, settings)):
                return "none yet, so a run would be a first start"
            bound.require_stream(deployment.client, settings)
        except DeniedError:
            raise UntriedError("it needs the rights above") from None
        bound.require_store(Store(settings), settings.name)
        if changed := bindings.difference(bound.settings, bindings.model_settings(settings)):
            raise SettingsError(
                f"it was learned with {changed}. Set it back, or run `oddedge state rebuild`"
            )
        return "it fits these settings"

    yield finding(f"state of {settings.name}", probe)


def _try_folder(folder: Path) -> None:
    """Write in as much of the path as exists, since writing at its end would leave folders."""
    try:
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(b"check")
    except OSError as error:
        raise StateError(f"cannot write to {folder}: {error.strerror}. Check --state-dir") from None
