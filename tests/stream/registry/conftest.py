import pytest

from stream.ingest.registry import decoder
from stream.settings import Settings
from tests.support.registry import Registry


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture
def reader(registry):
    return decoder(Settings(registry_url=registry.url))
