"""What a worker checks before it joins the group, so that a wrong one disturbs nobody."""

import logging

from msgspec.structs import replace

from stream.checkpoint import binding as bindings
from stream.checkpoint.binding import (
    Binding,
    difference,
    mapping_settings,
    model_settings,
    slot_count,
)
from stream.checkpoint.journal import Entry, Journal
from stream.checkpoint.store import Store
from stream.errors import InputError, RegistryError, SettingsError, StateError
from stream.kafka.client import Client
from stream.kafka.lanes import Lanes
from stream.kafka.topics import OwnTopics, existing
from stream.runtime.setup import build_pipeline, limits
from stream.service.sampling import mends, try_mapping
from stream.service.sources import renewed
from stream.settings import Settings
from stream.settings.values import start_mark

_log = logging.getLogger(__name__)
_REBUILD = "learn the state again under the new settings with `oddedge state rebuild`"


def admit(settings: Settings, client: Client, store: Store) -> Binding:
    """Give the name's binding if this worker fits it. A first start makes it."""
    name, own = settings.name, OwnTopics.of(settings)
    topic_ids = {}
    for topic in settings.topics:
        if topic in (each.name for each in own):
            raise SettingsError(f"{topic} is an output of this service, so it cannot be its input")
        advice = "Check --input, or create it; `oddedge publish` does"
        topic_ids[topic] = existing(client, topic, advice).id
    binding = bindings.current(client, settings)
    is_first = binding is None
    if binding is None:
        _sample(settings, client)
        if settings.model:
            build_pipeline(settings)
        first = _first(settings, client, store, topic_ids)
        binding = bindings.propose(client, store, settings, first)
    binding.require_stream(client, settings)
    binding.require_store(store, name)
    last = Journal(client, own.journal.name, 0).last()
    if not last and not is_first:
        _sample(settings, client)
        # With nothing committed and nobody running, a mended setting can simply take over.
        changed = difference(binding.settings, model_settings(settings))
        if changed and not client.members(settings.group_id):
            old = binding
            binding = bindings.propose(client, store, settings, binding.revised(settings, store))
            binding.require_store(store, name)
            store.remove(old.id)
    if changed := difference(binding.settings, model_settings(settings)):
        raise SettingsError(
            f"the state of {name} was learned with {changed}. Set it back, or {_REBUILD}"
        )
    if (mappings := mapping_settings(settings, binding.inputs)) != binding.mappings:
        if last:
            _require_mended(settings, client, binding, last.entry)
        remapped = replace(binding, revision=binding.revision + 1, mappings=mappings)
        binding = bindings.propose(client, store, settings, remapped)
    for setting, text in (("from_", "--from"), ("model", "--model")):
        if setting in settings.model_fields_set and not is_first:
            _log.info("%s is for a first start; %s goes on from its stored state", text, name)
    return binding


def _sample(settings: Settings, client: Client) -> None:
    """What passes here untried is still not lost, because a partition halts if it is misread."""
    for topic in settings.topics if not settings.step_over else ():
        try:
            try_mapping(settings, client, topic)
        except RegistryError as error:
            _log.warning("The mapping of %s is not yet tried: %s", topic, error)


def _require_mended(settings: Settings, client: Client, binding: Binding, last: Entry) -> None:
    """Other ends make another graph, unless the records themselves have changed."""
    ours, lanes = mapping_settings(settings, binding.inputs), binding.lanes
    for topic, old in last.mappings.items():
        if not (changed := difference(binding.mappings[topic], ours[topic])):
            continue
        starts = (
            {lanes.place(lane)[1]: at for lane, at in own.items() if lanes.place(lane)[0] == topic}
            for own in (last.offsets, last.resume)
        )
        try:
            new = renewed({topic: old}, settings)[topic]
        except InputError:
            new = None
        if not new or (
            new.essentials != old.essentials
            and not any(mends(settings, client, topic, at, old, new) for at in starts if at)
        ):
            raise SettingsError(
                f"the state of {settings.name} was learned with {changed}, which does not read the "
                f"next records of {topic} any better. Set it back until the service stops at "
                f"records that need the change, or {_REBUILD}"
            )


def _first(settings: Settings, client: Client, store: Store, topic_ids: dict[str, str]) -> Binding:
    name, slots = settings.name, slot_count(settings)
    own = OwnTopics.of(settings, limits(settings).max_age_s)
    for folder, description in store.marks().items():
        if not bindings.decode(description, store.shown(folder)).is_of(client):
            _log.warning(
                "%s has the state of an earlier %s, whose input is not in this cluster. It is left "
                "there, and this is a first start",
                *(store.shown(folder), name),
            )
        elif store.checkpoints(folder, 0) and not bindings.current(client, settings):
            raise _forgotten(own, f"{store.location} has checkpoints of it")
    topic_ids = topic_ids | {own.journal.name: own.journal.ensure(client, slots).id}
    if Journal(client, own.journal.name, 0).last() and not bindings.current(client, settings):
        raise _forgotten(own, f"{own.journal.name} shows that it has run")
    if slots > 1:
        topic_ids[own.graphs.name] = own.graphs.ensure(client, slots - 1).id
    own.owners.ensure(client, slots)
    lanes = Lanes(settings.topics)
    end = lanes.offsets(client, "end")
    start = lanes.offsets(client, start_mark(settings.from_), end)
    return Binding(
        inputs=settings.topics,
        topic_ids=topic_ids,
        store=store.location,
        slots=slots,
        settings=model_settings(settings),
        mappings=mapping_settings(settings, settings.topics),
        start={each: end[each] if at < 0 else at for each, at in start.items()},
        history_end=end,
    )


def _forgotten(own: OwnTopics, evidence: str) -> StateError:
    return StateError(
        f"{own.owners.name} has no record of this service, but {evidence}. Starting afresh would "
        "publish its results again. If that is what you want, run `oddedge state reset`"
    )
