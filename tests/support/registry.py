"""A schema registry on loopback, and confluent-kafka's own serializers pointed at it.

It answers as Confluent's REST API does: no ``schemaType`` for Avro, a Protobuf schema as text, and
an ``error_code`` beside each 404.
"""

import json
import re
from urllib.parse import unquote

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.support.credentials import Server

_CONTEXT = SerializationContext("events", MessageField.VALUE)
_BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def record(name, /, **fields):
    """An Avro record's schema."""
    typed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": typed}


def header(number):
    return b"\0" + number.to_bytes(4)


class Registry(Server):
    """It gives ``outage`` to every request, if set, and 401 unless ``admits`` the credential."""

    def __init__(self, certificates=None):
        super().__init__(certificates)
        self.entries, self.subjects = [], {}
        self.outage, self.admits = None, lambda credential: True

    def add(self, text, kind="AVRO", subject=None, references=None):
        """Register a schema. ``references`` gives a subject for each name. Returns its id."""
        entry = {"schema": text if isinstance(text, str) else json.dumps(text)}
        entry |= {"schemaType": kind} if kind != "AVRO" else {}
        for name, other in (references or {}).items():
            named = {"name": name, "subject": other, "version": 1}
            entry.setdefault("references", []).append(named)
        self.entries.append(entry)
        self.subjects[subject] = entry | {"subject": subject, "version": 1, "id": len(self.entries)}
        return len(self.entries)

    def answer(self, request):
        path = request.path.partition("?")[0]
        if self.outage:
            return self.outage
        if not self.admits(request.headers.get("Authorization")):
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if request.command == "POST":  # a serializer registers the schema that was added last
            return 200, self.entries[-1] | {"id": len(self.entries), "subject": "any", "version": 1}
        if path == "/schemas/types":
            return 200, ["JSON", "PROTOBUF", "AVRO"]
        if (found := re.fullmatch(r"/schemas/ids/(\d+)", path)) and int(found[1]) < 2**31:
            if 0 < int(found[1]) <= len(self.entries):
                return 200, self.entries[int(found[1]) - 1]
            return 404, {"error_code": 40403, "message": f"Schema {found[1]} not found"}
        if found := re.fullmatch(r"/subjects/([^/]+)/versions/1", path):
            if entry := self.subjects.get(unquote(found[1])):
                return 200, entry
            return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def avro(self, schema, events, references=None):
        """Register a schema, and write events by it."""
        self.add(schema, references=references)
        named = [SchemaReference(name, other, 1) for name, other in (references or {}).items()]
        with SchemaRegistryClient({"url": self.url}) as client:
            whole = Schema(json.dumps(schema), "AVRO", named)
            return _written(AvroSerializer(client, whole, conf=_BY_TOPIC), events)

    def json(self, schema, events):
        self.add(schema, "JSON")
        with SchemaRegistryClient({"url": self.url}) as client:
            return _written(JSONSerializer(json.dumps(schema), client, conf=_BY_TOPIC), events)

    def protobuf(self, messages):
        """Write messages of one type, by the schema that was added last."""
        with SchemaRegistryClient({"url": self.url}) as client:
            return _written(ProtobufSerializer(type(messages[0]), client, _BY_TOPIC), messages)


def _written(serializer, events):
    return [serializer(event, _CONTEXT) for event in events]
