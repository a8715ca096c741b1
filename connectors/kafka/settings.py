"""The [kafka] table, with what its two inner tables may pass on to kafka-python and what the guarantees fix.

No error raised here repeats a value, since any of them may be a secret.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    HttpUrl,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from stream_ocsvm import SettingsError
from stream_ocsvm.config import Names, OrNone, suggestion

from ..registry import RegistrySettings
from .credentials import TokenEndpoint, TokenFile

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

_NOT_IN_TOPIC_NAMES = re.compile(r"[^A-Za-z0-9._-]")
_WITH_PASSWORD = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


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


def _topic_name(name: str) -> str:
    if not 0 < len(name) <= 249 or _NOT_IN_TOPIC_NAMES.search(name):
        raise ValueError("a topic's name must be 1 to 249 letters, digits, dots, hyphens or underscores")
    return name


Topic = Annotated[str, AfterValidator(_topic_name)]


class KafkaSettings(RegistrySettings):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)
    secrets_with_files = (*RegistrySettings.secrets_with_files, "sasl_password", "ssl_password")

    bootstrap_servers: Names = Field(min_length=1)
    topics: Names = Field(min_length=1)
    group_id: str = Field(default="stream-ocsvm", min_length=1, max_length=200)
    alert_topic: Topic | None = None
    dead_letter_topic: Topic | None = None
    state_topic: Topic = ""  # by default, named after the group
    control_topic: Topic = ""  # likewise
    state_replicas: int | None = Field(default=None, ge=1, le=32_767)
    delivery: Literal["at-least-once", "exactly-once"] = "at-least-once"
    use_message_key: bool = False

    snapshot_every: float | None = Field(default=None, gt=0)  # by default, as the size of the state allows
    unusable_state: Literal["stop", "discard"] = "stop"
    shutdown_timeout: float = Field(default=30, gt=0, le=3600)

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = None
    sasl_mechanism: (
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER", "AWS_MSK_IAM"] | None
    ) = None
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    sasl_password_file: FilePath | None = None
    sasl_token_file: FilePath | None = None
    sasl_token_url: HttpUrl | None = Field(default=None, repr=False)
    sasl_token_cafile: FilePath | None = None
    sasl_scope: str | None = None
    sasl_extensions: dict[str, str] = Field(default={})
    ssl_cafile: FilePath | None = None
    ssl_certfile: FilePath | None = None
    ssl_keyfile: FilePath | None = None
    ssl_password: SecretStr | None = None
    ssl_password_file: FilePath | None = None
    ssl_check_hostname: bool | None = None

    http_port: int | None = Field(default=None, ge=0, le=65535)
    http_host: str = "127.0.0.1"
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    consumer: Options = Field(default={}, repr=False)
    producer: Options = Field(default={}, repr=False)

    @field_validator("bootstrap_servers")
    @classmethod
    def _addresses(cls, servers: tuple[str, ...]) -> tuple[str, ...]:
        for server in servers:
            match = re.fullmatch(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?", server)
            if not match or int(match[1] or 0) > 65535:
                raise ValueError("write each as host:port, with no scheme or user before it")
        return servers

    @field_validator("topics")
    @classmethod
    def _topic_names(cls, topics: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(_topic_name, dict.fromkeys(topics)))

    @model_validator(mode="after")
    def _topics_apart(self) -> Self:
        group = _NOT_IN_TOPIC_NAMES.sub("_", self.group_id)
        self.state_topic = self.state_topic or f"{group}.state"
        names = [*self.topics, *filter(None, (self.alert_topic, self.dead_letter_topic, self.state_topic))]
        if len(set(names)) < len(names) or self.control_topic in names:
            raise ValueError(
                "topics, alert_topic, dead_letter_topic, state_topic and control_topic must all be different topics"
            )
        default = f"{group}.control"
        while default in names:
            default += "_"
        self.control_topic = self.control_topic or default
        if self.delivery == "exactly-once" and self.alert_topic is None:
            raise ValueError("exactly-once needs an alert_topic, since stdout cannot take part in a transaction")
        return self

    @model_validator(mode="after")
    def _one_source_of_tokens(self) -> Self:
        if self.sasl_token_url and self.sasl_token_file:
            raise ValueError("sasl_token_url and sasl_token_file are both set; keep one")
        if self.sasl_token_url and not (self.sasl_username and self.sasl_password):
            raise ValueError("sasl_token_url needs the client's id as sasl_username, and its secret as sasl_password")
        if self.sasl_token_url and self.sasl_token_url.password:
            raise ValueError("sasl_token_url holds a password; give it as sasl_password")
        return self

    @model_validator(mode="after")
    def _clients_usable(self) -> Self:
        self.consumer, self.producer = CONSUMER.checked(self.consumer), PRODUCER.checked(self.producer)
        options = self.admin_options()
        mechanism = options.get("sasl_mechanism")
        if options.get("security_protocol", "").startswith("SASL") != (mechanism is not None):
            raise ValueError("sasl_mechanism and a security_protocol of SASL_SSL or SASL_PLAINTEXT go together")
        if mechanism in _WITH_PASSWORD and not options.keys() >= {"sasl_plain_username", "sasl_plain_password"}:
            raise ValueError(f"{mechanism} needs sasl_username, and sasl_password or sasl_password_file")
        if (mechanism == "OAUTHBEARER") != ("sasl_oauth_token_provider" in options):
            raise ValueError("OAUTHBEARER and one of sasl_token_url and sasl_token_file go together")
        if mechanism == "AWS_MSK_IAM" and options["security_protocol"] != "SASL_SSL":
            raise ValueError("AWS_MSK_IAM needs a security_protocol of SASL_SSL")
        uses_tls = "SSL" in options.get("security_protocol", "") or any(
            url.startswith("https:") for url in self.registry_urls()
        )
        if options.keys() & {"ssl_cafile", "ssl_certfile"} and not uses_tls:
            raise ValueError("certificates are set but TLS is off; set security_protocol to SSL or SASL_SSL")
        return self

    @classmethod
    def checked(cls, table: dict[str, Any]) -> Self:
        try:
            return cls(**table)
        except ValidationError as error:
            raise SettingsError(" ".join(map(_sentence, error.errors()))) from None

    @cached_property
    def _token_provider(self) -> TokenFile | TokenEndpoint | None:
        if self.sasl_token_url and self.sasl_username and self.sasl_password:
            url, login = str(self.sasl_token_url), (self.sasl_username, self.sasl_password.get_secret_value())
            return TokenEndpoint(url, login, self.sasl_scope, self.sasl_token_cafile, self.sasl_extensions)
        return TokenFile(self.sasl_token_file, self.sasl_extensions) if self.sasl_token_file else None

    def _connection(self) -> Options:
        own = {
            "bootstrap_servers": list(self.bootstrap_servers),
            "security_protocol": self.security_protocol,
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.sasl_username,
            "sasl_plain_password": self.sasl_password and self.sasl_password.get_secret_value(),
            "sasl_oauth_token_provider": self._token_provider,
            "ssl_cafile": self.ssl_cafile and str(self.ssl_cafile),
            "ssl_certfile": self.ssl_certfile and str(self.ssl_certfile),
            "ssl_keyfile": self.ssl_keyfile and str(self.ssl_keyfile),
            "ssl_password": self.ssl_password and self.ssl_password.get_secret_value(),
            "ssl_check_hostname": self.ssl_check_hostname,
        }
        return {name: value for name, value in own.items() if value is not None}

    def consumer_options(self) -> Options:
        return CONSUMER.options(self._connection() | self.consumer) | {"group_id": self.group_id}

    def admin_options(self) -> Options:
        """How to reach the cluster: what the group's consumer shares with every other kind of client."""
        return CONSUMER.connection(self.consumer_options())

    def reader_options(self) -> Options:
        """For a consumer outside the group."""
        return CONSUMER.options(self.admin_options())

    def producer_options(self) -> Options:
        return PRODUCER.options(self.admin_options() | self.producer)

    def consumer_seconds(self, name: str) -> float:
        return CONSUMER.value(name, self.consumer) / 1000

    @property
    def patience(self) -> float:
        """Seconds to wait for the cluster before calling it an outage."""
        return self.consumer_seconds("request_timeout_ms")

    def secrets(self) -> set[str]:
        names = ("sasl_plain_password", "ssl_password", "proxy_url")
        tables = (self._connection(), self.consumer, self.producer)
        return {table[name] for table in tables for name in names if table.get(name)} | self.registry_secrets()


def _sentence(problem: Any) -> str:
    name = ".".join(["kafka", *map(str, problem["loc"])])
    if problem["type"] == "extra_forbidden":
        hint = suggestion(problem["loc"][0], KafkaSettings.model_fields) or " See docs/kafka.md."
        return f"There is no setting {name}.{hint}"
    if problem["type"] == "missing":
        variable = f"STREAM_OCSVM_{name.upper().replace('.', '__')}"
        return f"{name} is not set. Give it under [kafka] in the --config file, or as {variable}."
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"In {name}: {cause}" + ("" if cause.endswith("?") else ".")
