"""What a worker checks before it joins the group, so that a wrong one disturbs nobody."""

import logging
from contextlib import closing

from stream.checkpoint import binding as bindings
from stream.checkpoint.binding import Binding, difference, service_settings, slot_count
from stream.checkpoint.journal import Journal
from stream.checkpoint.store import Store
from stream.errors import SettingsError, StateError
from stream.kafka.client import Client, Description
from stream.kafka.topics import OwnTopics, existing
from stream.runtime.setup import build_pipeline, limits
from stream.service.mapping import MappingCheck
from stream.settings import Settings
from stream.settings.values import start_mark

_log = logging.getLogger(__name__)


def admit(
    settings: Settings, topic: str, client: Client, store: Store, mapping: MappingCheck
) -> Binding:
    """Give the name's binding if this worker fits it. A first start makes it."""
    name, own = settings.name, OwnTopics.of(settings)
    if topic in (each.name for each in own):
        raise SettingsError(f"{topic} is an output of this service, so it cannot be its input")
    found = existing(client, topic, "Check --input, or create it; `oddedge publish` does")
    binding = bindings.current(client, settings)
    is_first = binding is None
    if binding is None:
        _sample(client, topic, found, mapping)
        if settings.model:
            build_pipeline(settings)
        binding = bindings.propose(
            client, store, settings, _first(settings, topic, client, store, found)
        )
    binding.require_stream(client, settings)
    binding.require_store(store, name)
    has_begun = Journal(client, own.journal.name, 0).last() is not None
    if not has_begun and not is_first:
        _sample(client, topic, found, mapping)
        # With nothing committed and nobody running, a mended setting can simply take over.
        if difference(binding.settings, service_settings(settings)) and not client.members(
            settings.group_id
        ):
            old = binding
            binding = bindings.propose(client, store, settings, binding.revised(settings, store))
            binding.require_store(store, name)
            store.remove(old.id)
    if changed := difference(binding.settings, service_settings(settings)):
        raise SettingsError(
            f"the state of {name} was learned with {changed}. Set it back, or learn the state "
            "again under the new settings with `oddedge state rebuild`"
        )
    for setting, text in (("from_", "--from"), ("model", "--model")):
        if setting in settings.model_fields_set and not is_first:
            _log.info("%s is for a first start; %s goes on from its stored state", text, name)
    return binding


def _sample(client: Client, topic: str, found: Description, mapping: MappingCheck) -> None:
    first, end = (client.offsets(topic, found.partitions, mark) for mark in ("first", "end"))
    if first != end:
        with closing(client.consumer(topic)) as consumer:
            mapping.sample(consumer, first, end)


def _first(
    settings: Settings, topic: str, client: Client, store: Store, found: Description
) -> Binding:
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
    topic_ids = {topic: found.id, own.journal.name: own.journal.ensure(client, slots).id}
    if Journal(client, own.journal.name, 0).last() and not bindings.current(client, settings):
        raise _forgotten(own, f"{own.journal.name} shows that it has run")
    if settings.graph:
        topic_ids[own.graphs.name] = own.graphs.ensure(client, settings.graph_slots).id
    own.owners.ensure(client, slots)
    end = client.offsets(topic, found.partitions, "end")
    start = client.offsets(topic, found.partitions, start_mark(settings.from_))
    return Binding(
        input=topic,
        topic_ids=topic_ids,
        store=store.location,
        slots=slots,
        settings=service_settings(settings),
        start={each: end[each] if at < 0 else at for each, at in start.items()},
        history_end=end,
    )


def _forgotten(own: OwnTopics, evidence: str) -> StateError:
    return StateError(
        f"{own.owners.name} has no record of this service, but {evidence}. Starting afresh would "
        "publish its results again. If that is what you want, run `oddedge state reset`"
    )
