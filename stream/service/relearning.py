"""``oddedge state rebuild`` for a sharded graph, with all of its stages in this process."""

from msgspec.structs import replace

from stream.checkpoint.journal import Place
from stream.kafka.topics import OwnTopics
from stream.runtime.setup import limits
from stream.service.sinks import Sinks
from stream.service.slots import Service
from stream.shards.slots import carry, stage_slot


def relearn(service: Service) -> int:
    """Learn up to the last edge that was judged, store every slot, and count the edges.

    Letters that were on their way are passed over, and the router will read their edges again.
    """
    settings, slots = service.settings, range(service.binding.slots)
    for slot in slots:
        Sinks(service.client, settings, slot).close()  # settles what a dead worker left open
    places = [service.journal(slot).last() or service.start(slot) for slot in slots]
    routed, judged, start = places[0].entry, places[-1].entry, service.binding.start
    end = routed.offsets if routed.edges == judged.edges else start | judged.judged
    stages = [stage_slot(settings, slot, limits(settings), None, None) for slot in slots]
    with service.reader(0, start, {}, end=end) as reader:
        while not reader.done:
            if (events := reader.read().events) is not None:
                stages[0].take(events)
                carry(stages, routed.at)
        mappings = reader.mappings
    inboxes = service.client.offsets(OwnTopics.of(settings).graphs.name, slots[:-1], "written")
    for slot, (place, stage) in enumerate(zip(places, stages, strict=True)):
        entry = replace(place.entry, limits=limits(settings), edges=judged.edges)
        if slot:
            entry = replace(entry, offsets={slot - 1: inboxes[slot - 1]})
        else:
            entry = replace(entry, offsets=end, mappings=mappings, resume={})
        with service.keeper(slot) as keeper:
            keeper.take(stage.state_views(), Place(entry, place.offset), settings).result()
    return stages[0].edges
