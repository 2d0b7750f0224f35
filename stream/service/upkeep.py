"""``oddedge state``: inspect, reset and rebuild what a service has stored."""

import logging
import time
from contextlib import suppress
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry

from stream.checkpoint import binding as bindings
from stream.checkpoint.binding import Binding
from stream.checkpoint.journal import Place
from stream.checkpoint.keeper import place_of
from stream.checkpoint.store import Store
from stream.errors import InputError, SettingsError, StateError
from stream.kafka.client import SESSION_MS, Client
from stream.kafka.lanes import Lanes
from stream.kafka.topics import OwnTopics
from stream.runtime.follow import utc
from stream.runtime.graphs import Graphs
from stream.runtime.setup import limits
from stream.serve.metrics import Metrics
from stream.service.sinks import Sinks, outputs
from stream.service.slots import Service
from stream.settings import Settings, flag

_log = logging.getLogger(__name__)
_DEPARTURE_S, _POLL_S = SESSION_MS / 1000 + 2, 0.5


def inspect(settings: Settings, client: Client) -> dict[str, Any]:
    """The binding, what each slot has committed, and its checkpoints, each checked in full."""
    service = _service(settings, client, _bound(settings, client))
    binding, store = service.binding, service.store
    slots = []
    for slot in range(binding.slots):
        entry = (service.journal(slot).last() or service.start(slot)).entry
        checkpoints = [_examine(store, path) for path in store.checkpoints(binding.id, slot)]
        slots.append(
            {
                "slot": slot,
                "entry": entry.number,
                "at": entry.at or None,
                "offsets": entry.offsets,
                "mappings": [fields.told(topic) for topic, fields in entry.mappings.items()],
                "checkpoints": checkpoints,
            }
        )
    return {
        "name": settings.name,
        "inputs": binding.inputs,
        "bound_at": binding.at,
        "bound_store": binding.store,
        "store": store.location,
        "store_has_state": binding.id in store.marks(),
        "settings": binding.settings,
        "workers": client.members(settings.group_id),
        "slots": slots,
    }


def as_text(report: dict[str, Any]) -> str:
    """What :func:`inspect` found, for a person."""
    given = {name: value for name, value in report["settings"].items() if value}
    spelled = (flag(name) + ("" if value is True else f" {value}") for name, value in given.items())
    lacks = f", which lacks the state. It was stored in {report['bound_store']}"
    lines = [
        f"Name:     {report['name']}, first run {utc(report['bound_at'])}",
        f"Input:    {', '.join(report['inputs'])}",
        *(f"Reading:  {told}" for told in report["slots"][0]["mappings"]),
        f"Store:    {report['store']}{'' if report['store_has_state'] else lacks}",
        f"Settings: {' '.join(spelled)}",
        f"Workers:  {report['workers']}",
    ]
    lanes = Lanes.of(report["inputs"])
    for slot in report["slots"]:
        offsets = " ".join(
            ":".join(map(str, (lane, at) if slot["slot"] else (*lanes.place(lane), at)))
            for lane, at in sorted(slot["offsets"].items())
        )
        when = f" of {utc(slot['at'])}" if slot["at"] else ""
        lines.append(f"Slot {slot['slot']}:   entry {slot['entry']}{when}, at offsets {offsets}")
        lines += [
            f"    {each['fault']}"
            if each["fault"]
            else f"    {each['path']}: entry {each['entry']}, {each['bytes']:,} bytes, whole"
            for each in slot["checkpoints"]
        ] or ["    no checkpoint"]
    return "\n".join(lines)


def reset(settings: Settings, client: Client, *, confirmed: bool) -> None:
    """Delete the state and the binding, so that the next run is a first start."""
    name, store = settings.name, Store(settings)
    if not confirmed:
        raise SettingsError(
            f"this deletes all that {name} has learned, and its place in the input, so that its "
            "next run may publish results again. To go on, add --yes"
        )
    _require_stopped(client, settings)
    bound = None
    with suppress(StateError):  # a reset must work however little can still be read
        bound = bindings.current(client, settings)
    for folder, description in store.marks().items():
        # A service of the same name on another cluster may share the store.
        if (bound and folder == bound.id) or bindings.decode(description, folder).is_of(client):
            store.remove(folder)
    for topic in OwnTopics.of(settings):
        if topic.internal:
            topic.delete(client)
    _log.info("Reset %s in Kafka and in %s. Its next run is a first start", name, store.location)


def rebuild(settings: Settings, client: Client) -> None:
    """Learn again from the retained input, up to what is committed, publishing nothing."""
    name, old = settings.name, _bound(settings, client)
    old.require_stream(client, settings)
    _require_stopped(client, settings)
    service = _service(settings, client, old)
    for slot in range(old.slots):
        with service.keeper(slot) as keeper:
            keeper.require_known_format()
    store = service.store
    service = _service(settings, client, new := old.revised(settings, store))
    keys = (each.settings["pseudonym_key"] for each in (old, new))
    if settings.graph and (old.mappings != new.mappings or len(set(keys)) > 1):
        raise SettingsError(
            f"{name} has several graphs, which are rebuilt from events that are already mapped. So "
            "another mapping or pseudonym key needs `oddedge state reset`, or a new --name"
        )
    for topic in outputs(settings):
        topic.ensure(client)
    try:
        if settings.shards:
            from stream.service.relearning import relearn  # which imports torch

            edges = relearn(service)
        else:
            edges = sum(_rebuild_slot(service, slot) for slot in range(new.slots))
        _require_stopped(client, settings)
    except BaseException:
        store.remove(new.id)
        raise
    if bindings.propose(client, store, settings, new) != new:
        raise StateError(f"another rebuild of {name} finished first, and stands")
    store.remove(old.id)
    _log.info("Rebuilt %s in %s from %s edges", name, store.location, f"{edges:,}")


def _rebuild_slot(service: Service, slot: int) -> int:
    settings, client, learned = service.settings, service.client, 0
    Sinks(client, settings, slot).close()  # settles a transaction that a dead worker left open
    place = service.journal(slot).last() or service.start(slot)
    graphs, mappings = Graphs(settings, limits(settings)), {}
    if not service.routes(slot):
        # If the latest rejections can now be read, the next run goes back to them.
        start, end = service.binding.start_of(slot), place.entry.offsets | place.entry.resume
        with service.reader(slot, start, {}, end=end) as reader:
            reason = None
            while not reader.done:
                intake = reader.read()
                reason = reason or next(filter(None, (each.reason for each in intake.strays)), None)
                if intake.events is not None:
                    learned += len(graphs.take(intake.events).edges)
            mappings = reader.mappings
        if reason and not learned:
            raise InputError(f"these settings find no edge in {reader.lanes}: {reason}")
    graphs.conclude(place.entry.at, idle=False)
    # With no place in the feedback, the next run learns its labels again.
    anew = {"limits": limits(settings), "mappings": mappings, "feedback": None}
    entry = msgspec.structs.replace(place.entry, **anew)
    place = Place(entry, place.offset)
    with service.keeper(slot) as keeper:
        keeper.take(graphs.state_views(), place, settings).result()
    return learned


def _bound(settings: Settings, client: Client) -> Binding:
    if binding := bindings.current(client, settings):
        return binding
    raise StateError(
        f"no service named {settings.name} has run on Kafka at {settings.bootstrap}. Check --name"
    )


def _service(settings: Settings, client: Client, binding: Binding) -> Service:
    metrics = Metrics(CollectorRegistry())
    return Service(settings, client, Store(settings), binding, metrics)


def _examine(store: Store, path: str) -> dict[str, Any]:
    found = {"path": store.shown(path), "bytes": None, "entry": None, "fault": None}
    try:
        entry = place_of(store.read(path)[1]).entry
        return found | {"bytes": store.size(path), "entry": entry.number, "offsets": entry.offsets}
    except StateError as error:
        return found | {"fault": str(error)}


def _require_stopped(client: Client, settings: Settings) -> None:
    """A worker that has just been killed stays in the group until its session ends."""
    deadline = time.monotonic() + _DEPARTURE_S
    while client.members(settings.group_id):
        if time.monotonic() > deadline:
            raise StateError(f"{settings.name} has a worker running. Stop every worker first")
        time.sleep(_POLL_S)
