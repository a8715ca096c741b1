"""The [kafka] table: what it accepts, what it refuses, and where secrets come from."""

from pathlib import Path

import pytest
from stream_ocsvm_connectors.kafka.configuration import Configuration
from stream_ocsvm_connectors.kafka.settings import KafkaSettings
from stream_ocsvm_connectors.pipeline.settings import Settings
from stream_ocsvm_connectors.registry import RegistrySettings

from stream_ocsvm import SettingsError

ROOT = Path(__file__).parents[3]
LEAST = {"bootstrap_servers": "broker.invalid:9092", "topics": ["in"]}
SASL = {"security_protocol": "SASL_SSL", "sasl_mechanism": "PLAIN", "sasl_username": "app"}


def test_the_shipped_file_is_valid():
    kafka = KafkaSettings.checked(Settings.checked(config=ROOT / "configs/kafka.toml").kafka)
    assert (kafka.topics, kafka.alert_topic, kafka.delivery) == (("metrics",), "metrics.alerts", "at-least-once")


def test_every_setting_is_documented():
    page = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/kafka*.md"))
    names = KafkaSettings.model_fields.keys() - RegistrySettings.model_fields.keys()
    assert [name for name in names if f"`{name}`" not in page] == []


def test_the_defaults_are_safe():
    kafka = KafkaSettings.checked(LEAST)
    consumer, producer = kafka.consumer_options(), kafka.producer_options()
    assert (consumer["enable_auto_commit"], consumer["isolation_level"]) == (False, "read_committed")
    assert (producer["acks"], producer["enable_idempotence"]) == (-1, True)
    assert (kafka.http_port, kafka.http_host) == (None, "127.0.0.1")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"consumer": {"enable_auto_commit": True}}, "consumer.enable_auto_commit is refused, since offsets"),
        ({"consumer": {"isolation_level": "read_uncommitted"}}, "consumer.isolation_level is refused"),
        ({"consumer": {"check_crcs": "false"}}, "consumer.check_crcs is refused"),
        ({"consumer": {"group_id": "other"}}, "set kafka.group_id"),
        ({"consumer": {"value_deserializer": "json"}}, "takes a Python object"),
        ({"consumer": {"partition_assignment_strategy": "range"}}, "the daemon chooses it"),
        ({"consumer": {"auto_offset_reset": "none"}}, "'earliest' or 'latest'"),
        ({"consumer": {"max.poll.records": 5}}, "Did you mean 'max_poll_records'"),
        ({"producer": {"acks": 1}}, "producer.acks is refused, since an alert could be lost"),
        ({"producer": {"enable_idempotence": False}}, "producer.enable_idempotence is refused"),
        ({"producer": {"retries": 0}}, "producer.retries should be greater than 0"),
        ({"producer": {"max_in_flight_requests_per_connection": 6}}, "less than or equal to 5"),
        ({"producer": {"transactional_id": "mine"}}, "gives each partition its own"),
        ({"producer": {"compression_type": "brotli"}}, "'gzip', 'snappy', 'lz4' or 'zstd'"),
        ({"alert_topics": "out"}, "Did you mean 'alert_topic'"),
        ({"alert_topic": "in"}, "must all be different topics"),
        ({"topics": "two words"}, "letters, digits"),
        ({"delivery": "exactly-once"}, "needs an alert_topic"),
        ({"bootstrap_servers": "kafka://broker.invalid:9092"}, "host:port"),
        ({"sasl_mechanism": "PLAIN"}, "go together"),
        (SASL, "needs sasl_username, and sasl_password"),
        (SASL | {"sasl_mechanism": "OAUTHBEARER"}, "one of sasl_token_url and sasl_token_file go together"),
        ({"sasl_token_file": __file__}, "one of sasl_token_url and sasl_token_file go together"),
        (
            SASL | {"sasl_mechanism": "OAUTHBEARER", "sasl_token_url": "https://id.invalid"},
            "its secret as sasl_password",
        ),
        (
            {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "AWS_MSK_IAM"},
            "needs a security_protocol of SASL_SSL",
        ),
        ({"control_topic": "in"}, "must all be different topics"),
        ({"ssl_cafile": __file__}, "TLS is off"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_remedy(table, message):
    with pytest.raises(SettingsError, match=message):
        KafkaSettings.checked(LEAST | table)


def test_a_missing_address_has_no_default():
    with pytest.raises(SettingsError, match="STREAM_OCSVM_KAFKA__BOOTSTRAP_SERVERS"):
        KafkaSettings.checked({"topics": "in"})


def test_variables_beat_the_file_and_keep_the_rest_of_it(monkeypatch):
    monkeypatch.setenv("STREAM_OCSVM_KAFKA__TOPICS", "a,b")
    monkeypatch.setenv("STREAM_OCSVM_KAFKA__CONSUMER__MAX_POLL_RECORDS", "7")
    monkeypatch.setenv("STREAM_OCSVM_KAFKA__PRODUCER__ACKS", "all")
    kafka = KafkaSettings.checked(Settings.checked(config=ROOT / "configs/kafka.toml").kafka)
    assert (kafka.topics, kafka.alert_topic) == (("a", "b"), "metrics.alerts")
    assert kafka.consumer == {"auto_offset_reset": "earliest", "max_poll_records": 7}


def test_a_password_file_reaches_every_client_and_no_repr(tmp_path):
    (tmp_path / "password").write_text("s3cret pass\n")
    kafka = KafkaSettings.checked(LEAST | SASL | {"sasl_password_file": tmp_path / "password"})
    for options in (kafka.consumer_options(), kafka.producer_options(), kafka.admin_options()):
        assert options["sasl_plain_password"] == "s3cret pass"
    assert "s3cret" not in repr(kafka)


@pytest.mark.parametrize(
    "table",
    [
        {"sasl_pasword": "s3cret"},
        {"sasl_password_file": "s3cret"},
        {"sasl_password": ["s3cret"]},
        {"bootstrap_servers": "app:s3cret@broker.invalid"},
        {"consumer": {"sasl_plain_password": ["s3cret"]}},
    ],
)
def test_an_error_does_not_repeat_a_secret(table):
    with pytest.raises(SettingsError) as caught:
        KafkaSettings.checked(LEAST | table)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("name", ["ssl_cafile", "ssl_certfile"])
def test_a_file_that_is_no_certificate_is_named_before_connecting(name):
    kafka = KafkaSettings.checked(LEAST | {"security_protocol": "SSL", name: __file__})
    with pytest.raises(SettingsError, match=f"test_settings.py.*PEM.*{name}"):
        Configuration.checked(Settings.checked(), kafka)


def test_two_sources_of_keys_are_refused():
    with pytest.raises(SettingsError, match="Keep one of the two"):
        Configuration.checked(Settings.checked(key="host"), KafkaSettings.checked(LEAST | {"use_message_key": True}))
