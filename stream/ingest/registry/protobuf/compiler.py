"""From the text of a Protobuf schema to its messages.

Registries differ in whether they can give a compiled schema, but all give its text.
"""

import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2, variant_pb2
from google.protobuf import descriptor_pb2
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.type import date_pb2

from stream.ingest.registry.api import Schema

_ROOT = "oddedge-schema.proto"
_IMPORT_NAME = re.compile(r"\w[\w ./+@-]*")
_TIMEOUT_S = 30
# A registry may spell a map out as a message with this option, which protoc refuses to be given.
# So another option, which has no effect here, stands in for it meanwhile.
_SPELLED_OUT = re.compile(r"\boption\s+map_entry\b")
_STAND_IN = "option no_standard_descriptor_accessor"


def compiled(schema: Schema) -> dict[tuple[int, ...], Descriptor]:
    """Each message that the text declares, by its indexes. Raises ValueError."""
    try:
        files, pool = _protoc(schema), DescriptorPool()
    except OSError as error:
        raise ValueError(f"protoc cannot run in the temporary folder: {error}") from None
    for file in files:  # the schema itself is the last
        declared = list(_declared(file.message_type, (), file.package))
        for _, name, message in declared:
            if name.endswith("Entry") and message.options.no_standard_descriptor_accessor:
                message.options.map_entry = True
                message.ClearField("oneof_decl")
                for field in message.field:
                    field.ClearField("oneof_index")
                    field.ClearField("proto3_optional")
        try:
            pool.Add(file)
        except TypeError as error:
            raise ValueError(f"it is not valid Protobuf: {error}") from None
    return {at: pool.FindMessageTypeByName(name) for at, name, _ in declared}


def _declared(
    messages: Iterable[DescriptorProto], outer: tuple[int, ...], scope: str
) -> Iterator[tuple[tuple[int, ...], str, DescriptorProto]]:
    """The messages that protoc makes up for maps are not counted."""
    for n, message in enumerate(each for each in messages if not each.options.map_entry):
        at, name = (*outer, n), f"{scope}.{message.name}".lstrip(".")
        yield at, name, message
        yield from _declared(message.nested_type, at, name)


def _protoc(schema: Schema) -> list[FileDescriptorProto]:
    with TemporaryDirectory() as folder:
        options = ["--include_imports", "--descriptor_set_out=out", "--descriptor_set_in=known"]
        for n, (name, text) in enumerate((schema.references | {_ROOT: schema.text}).items()):
            if not _IMPORT_NAME.fullmatch(name):
                raise ValueError(f"it imports {name!r}, which is not a relative path")
            Path(folder, f"{n}.proto").write_text(_SPELLED_OUT.sub(_STAND_IN, text), "utf-8")
            options.append(f"-I{name}={n}.proto")
        # A schema may import Google's and Confluent's own types with no reference to them.
        options.append(f"-Igoogle/type={Path(date_pb2.__file__).parent}")
        known = FileDescriptorSet()
        for module in (descriptor_pb2, meta_pb2, decimal_pb2, variant_pb2):
            known.file.add().ParseFromString(module.DESCRIPTOR.serialized_pb)
        Path(folder, "known").write_bytes(known.SerializeToString())
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, _ROOT]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise ValueError(f"protoc did not finish in {_TIMEOUT_S} s") from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise ValueError(f"it is not valid Protobuf: {said:.300}")
        return list(FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file)
