"""A Schema Registry on loopback, and Confluent's own serializers to write messages with."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

NOT_FOUND = 404, {"error_code": 40403, "message": "Schema not found"}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        registry, url = self.server.registry, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command == "POST":
            status, reply = registry.answer_post(url.path, json.loads(body))
        else:
            status, reply = registry.answer_get(url.path, parse_qs(url.query), self.headers.get("Authorization"))
        if status is None:
            return  # hangs up
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = _serve

    def log_message(self, *_):
        pass


class Registry:
    """Use it in a `with`. Writers are always served; `failure` and `authorization` apply to reading schemas."""

    def __init__(self, tls=None):
        self.failure = None  # a status and a body to answer with; the status None hangs up
        self.authorization = None  # the header to demand
        self.serves_descriptors = True
        self.asked = []  # the paths read
        self.contexts = {}  # further ones by name, such as ".prod", each a `Registry` with ids of its own
        self._schemas, self._subjects = [], {}
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        if tls:
            self._servers[0].socket = tls.wrap_socket(self._servers[0].socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._servers[0].server_port}"
        self._writers_url = f"http://127.0.0.1:{self._servers[1].server_port}"

    def __enter__(self):
        for server in self._servers:
            server.registry = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def register(self, subject, schema, kind="AVRO", references=()):
        """Return its id. A reference is a name, a subject and a version."""
        entry = {"schema": schema if isinstance(schema, str) else json.dumps(schema)}
        entry |= {} if kind == "AVRO" else {"schemaType": kind}
        if references:
            entry["references"] = [dict(zip(("name", "subject", "version"), one, strict=True)) for one in references]
        if entry not in self._schemas:
            self._schemas.append(entry)
        number, versions = self._schemas.index(entry) + 1, self._subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        return number

    def _version(self, subject, number):
        version = self._subjects[subject].index(number) + 1
        ids = {"id": number, "guid": str(UUID(int=number)), "subject": subject, "version": version}
        return self._schemas[number - 1] | ids

    def answer_post(self, path, body):
        subject = unquote(path.split("/")[2])
        references = [(one["name"], one["subject"], one["version"]) for one in body.get("references") or ()]
        number = self.register(subject, body["schema"], body.get("schemaType", "AVRO"), references)
        return 200, self._version(subject, number)

    def _find(self, path):
        if match := re.fullmatch(r"/schemas/(ids|guids)/([\w-]+)", path):
            number = int(match[2]) if match[1] == "ids" else UUID(match[2]).int
            return (200, self._schemas[number - 1]) if 0 < number <= len(self._schemas) else NOT_FOUND
        if match := re.fullmatch(r"/subjects/([^/]+)/versions/(\d+)", path):
            subject, version = unquote(match[1]), int(match[2])
            numbers = self._subjects.get(subject, [])
            return (200, self._version(subject, numbers[version - 1])) if version <= len(numbers) else NOT_FOUND
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _find_in_contexts(self, path, subject):
        """An id is sought in the default context, and then in the others, until one has it under that subject."""
        for name, context in self.contexts.items():
            if (prefix := f"/subjects/{quote(f':{name}:', safe='')}") in path:
                status, reply = context._find(path.replace(prefix, "/subjects/"))
                return status, reply | {"subject": f":{name}:{reply.get('subject')}"}
        if subject is None or not path.startswith("/schemas/ids/"):
            return self._find(path)
        for prefix, context in {"": self, **{f":{name}:": each for name, each in self.contexts.items()}}.items():
            if int(path.rpartition("/")[2]) in context._subjects.get(subject, ()):
                return 200, context._find(path)[1] | {"subject": prefix + subject}
        return NOT_FOUND

    def answer_get(self, path, query, authorization):
        if not path.startswith("/associations"):  # which only a serializer asks for
            self.asked.append(path)
            if self.failure:
                return self.failure
            if self.authorization not in (None, authorization):
                return 401, {"error_code": 401, "message": f"Unauthorized: {authorization}"}
        status, reply = self._find_in_contexts(path, query.get("subject", [None])[0])
        wants_descriptor = query.get("format") == ["serialized"] and self.serves_descriptors
        if reply.get("schemaType") == "PROTOBUF" and not wants_descriptor:
            reply = reply | {"schema": 'syntax = "proto3";\n// The text of the .proto file\n'}
        return status, reply

    def _writer(self, serializer, topic):
        def write(value, headers=None):
            return serializer(value, SerializationContext(topic, MessageField.VALUE, headers))

        return write

    def _client(self):
        return SchemaRegistryClient({"url": self._writers_url})

    def avro(self, schema, topic="readings", references=(), **conf):
        """Return a function from a dict to a message's bytes."""
        schema = Schema(json.dumps(schema), "AVRO", [SchemaReference(*reference) for reference in references])
        return self._writer(AvroSerializer(self._client(), schema, conf=conf), topic)

    def json(self, schema, topic="readings", **conf):
        return self._writer(JSONSerializer(json.dumps(schema), self._client(), conf=conf), topic)

    def protobuf(self, message_class, topic="readings", **conf):
        """Return a function from a message of that class to its bytes."""
        return self._writer(ProtobufSerializer(message_class, self._client(), conf), topic)


def avro_record(name="Reading", **fields):
    return {"type": "record", "name": name, "fields": [{"name": own, "type": kind} for own, kind in fields.items()]}


def protobuf_class(name, *files):
    """Each file is a FileDescriptorProto in text format, or a generated module, and follows those that it imports."""
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        if isinstance(file, str):
            pool.Add(text_format.Parse(file, descriptor_pb2.FileDescriptorProto()))
        else:
            pool.AddSerializedFile(file.DESCRIPTOR.serialized_pb)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def protobuf_fields(**fields):
    """Numbered in order. Each is a scalar type or a full name such as ".shop.Item", then any more attributes."""
    lines = []
    for number, (name, text) in enumerate(fields.items(), 1):
        kind, _, more = text.partition(" ")
        kind = f'type_name: "{kind}"' if kind.startswith(".") else f"type: TYPE_{kind.upper()}"
        label = "" if "label:" in more else "label: LABEL_OPTIONAL"
        lines.append(f'field {{ name: "{name}" number: {number} {label} {kind} {more} }}')
    return " ".join(lines)


def protobuf_record(**fields):
    """The class of a proto3 message with these fields."""
    file = f'name: "reading.proto" syntax: "proto3" message_type {{ name: "Reading" {protobuf_fields(**fields)} }}'
    return protobuf_class("Reading", file)
