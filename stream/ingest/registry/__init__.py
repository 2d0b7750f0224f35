"""Records in a schema registry's wire format: Avro, Protobuf and JSON Schema."""

from stream.errors import SettingsError
from stream.ingest.records.table import Decoder
from stream.ingest.registry.api import Registry
from stream.ingest.registry.wire import PlainDecoder, WireDecoder
from stream.settings import Settings

__all__ = ["decoder"]


def decoder(settings: Settings) -> Decoder:
    """What reads the input topics. It asks the registry nothing until a record names a schema.

    With a registry, both of its methods may raise :class:`~stream.errors.RegistryError`. Call
    again later with the same records. It keeps the schemas that it has met, and is for one thread.
    """
    if not settings.registry_url:
        return PlainDecoder()
    try:
        from stream.ingest.registry.catalogue import Catalogue
    except ModuleNotFoundError as error:
        raise SettingsError(
            f"--registry-url needs the extra `registry`, and {error.name} is not installed. "
            "In a clone, run: pip install '.[registry]'"
        ) from None
    return WireDecoder(Catalogue(Registry(settings)).decoders)
