"""What [kafka.consumer] and [kafka.producer] may pass on to kafka-python, and what the guarantees fix."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from stream_ocsvm.config import OrNone, suggestion

Options = dict[str, Any]

# A variable gives every value as text. Most types follow from the client's default; these do not.
_TYPES: dict[str, Any] = {
    "acks": Annotated[int, BeforeValidator(lambda acks: -1 if acks == "all" else acks)],
    "api_version": Annotated[
        tuple[int, ...], BeforeValidator(lambda version: version.split(".") if isinstance(version, str) else version)
    ],
    "auto_offset_reset": Literal["earliest", "latest"],
    "compression_type": Annotated[Literal["gzip", "snappy", "lz4", "zstd"] | None, OrNone],
    "max_in_flight_requests_per_connection": Annotated[int, Field(ge=1, le=5)],  # more would end idempotence
    "max_poll_records": PositiveInt,
    "receive_buffer_bytes": PositiveInt,
    "retries": PositiveInt,
    "security_protocol": Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
    "send_buffer_bytes": PositiveInt,
}
_TYPES_BY_DEFAULT: dict[type, Any] = {bool: bool, int: NonNegativeInt, str: str, type(None): str}
_TAKING_OBJECTS = ("serializer", "ssl_context", "token_provider")

_SHARED_DEFAULTS = {"client_id": "stream-ocsvm", "bootstrap_timeout_ms": 10_000, "reconnect_backoff_max_ms": 5_000}
_NO_TYPOS_CREATED = {"allow_auto_create_topics": (False, "a misspelt topic would be created and never read")}


@dataclass(frozen=True)
class ClientTable:
    name: str
    client_defaults: Options
    defaults: Options
    forced: dict[str, tuple[Any, str]]  # the value, and what another would do
    reserved: dict[str, str]  # what to do instead

    def checked(self, given: Options) -> Options:
        return {name: self._checked(name, value) for name, value in given.items()}

    def _checked(self, name: str, value: Any) -> Any:
        place = f"kafka.{self.name}.{name}"
        if name in self.reserved:
            raise ValueError(f"{place} is refused; {self.reserved[name]}")
        if name not in self.client_defaults:
            hint = suggestion(name, self.client_defaults) or " Use kafka-python's names, such as client_id"
            raise ValueError(f"there is no setting {place}.{hint}")
        kind = _TYPES.get(name) or _TYPES_BY_DEFAULT.get(type(self.client_defaults[name]))
        if kind is None or name.endswith(_TAKING_OBJECTS):
            raise ValueError(f"{place} is refused, since the daemon chooses it or it takes a Python object; remove it")
        try:
            value = TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].replace("Input", place, 1)) from None
        if name in self.forced and value != self.forced[name][0]:
            raise ValueError(f"{place} is refused, since {self.forced[name][1]}; remove it")
        return value

    def value(self, name: str, given: Options) -> Any:
        return (self.client_defaults | self.defaults | given)[name]

    def options(self, given: Options) -> Options:
        return self.defaults | given | {name: value for name, (value, _) in self.forced.items()}

    @staticmethod
    def connection(options: Options) -> Options:
        return {name: value for name, value in options.items() if name in KafkaAdminClient.DEFAULT_CONFIG}


CONSUMER = ClientTable(
    "consumer",
    KafkaConsumer.DEFAULT_CONFIG,
    defaults=_SHARED_DEFAULTS | {"auto_offset_reset": "earliest", "max_poll_records": 5_000, "metrics_enabled": False},
    forced={
        "enable_auto_commit": (False, "offsets would be committed before their alerts are safe"),
        "isolation_level": ("read_committed", "records of aborted transactions would be learned"),
        "check_crcs": (True, "damaged records would be learned"),
        **_NO_TYPOS_CREATED,
    },
    reserved={"bootstrap_servers": "set kafka.bootstrap_servers", "group_id": "set kafka.group_id"},
)

# A transaction that follows another at once is told to retry, so the back-off adds to the latency.
PRODUCER = ClientTable(
    "producer",
    KafkaProducer.DEFAULT_CONFIG,
    defaults=_SHARED_DEFAULTS
    | {"batch_size": 262_144, "linger_ms": 5, "retry_backoff_ms": 20, "metrics_enabled": False},
    forced={
        "acks": (-1, "an alert could be lost after its offset was committed"),
        "enable_idempotence": (True, "a retry could reorder or repeat messages"),
        **_NO_TYPOS_CREATED,
    },
    reserved={
        "bootstrap_servers": "set kafka.bootstrap_servers",
        "transactional_id": 'set kafka.delivery = "exactly-once", which gives each partition its own',
    },
)
