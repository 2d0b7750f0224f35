"""Every probe, in the order of the report."""

from collections.abc import Iterator
from contextlib import ExitStack

from stream.check import kafka, mapping, registry, state
from stream.check.findings import Deployment, Finding, Probe
from stream.errors import ClusterError
from stream.runtime.setup import detector_options, limits, open_client
from stream.settings import Settings

PROBES: list[Probe] = [
    kafka.inputs,
    kafka.own_topics,
    kafka.group,
    kafka.transactions,
    registry.registry,
    state.store,
    state.binding,
    mapping.mappings,
]


def findings(settings: Settings) -> Iterator[Finding]:
    """Connect, and run each probe whatever the others find."""
    detector_options(settings)
    limits(settings)
    with ExitStack() as stack:
        client = None
        try:
            client = stack.enter_context(open_client(settings))
        except ClusterError as error:
            yield Finding("FAILED", "connection", str(error))
        else:
            login = f", logged in by {settings.sasl}" * bool(settings.sasl)
            how = f"{'TLS' if settings.tls else 'plain text'}{login}"
            yield Finding("ok", "connection", f"{settings.bootstrap}, in {how}")
        for probe in PROBES:
            yield from probe(Deployment(settings, client))
