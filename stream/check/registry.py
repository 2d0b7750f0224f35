"""The probe of the schema registry."""

from collections.abc import Iterator

from stream.check.findings import Deployment, Finding, finding
from stream.ingest.registry import decoder
from stream.ingest.registry.api import Registry


def registry(deployment: Deployment) -> Iterator[Finding]:
    """If one is set, its libraries are installed, and it answers to the login."""

    def probe() -> str:
        decoder(deployment.settings)
        client = Registry(deployment.settings)
        return f"{client.url} serves {', '.join(sorted(client.formats()))}"

    if deployment.settings.registry_url:
        yield finding("schema registry", probe)
