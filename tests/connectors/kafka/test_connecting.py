"""TLS, SASL, `--check`, and the one message that each kind of mistake gets."""

import socket
import ssl

import pytest
import trustme

from .gateway import Gateway
from .pipeline import by_id

PASSWORD = "correct horse"


def only_error(daemon, status=1):
    assert daemon.exit_status() == status, daemon.log
    (line,) = daemon.log.splitlines()
    return line.partition(" error: ")[2]


@pytest.fixture
def secured(broker, tmp_path):
    """Settings for a listener that demands TLS, a client certificate and `PASSWORD`."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("daemon.invalid").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    with Gateway(broker, tls, login=("app", PASSWORD)) as gateway:
        yield {
            "bootstrap_servers": gateway.address,
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "PLAIN",
            "sasl_username": "app",
            "ssl_cafile": str(tmp_path / "ca.pem"),
            "ssl_certfile": str(tmp_path / "client.pem"),
        }


def test_alerts_flow_over_tls_and_sasl_and_the_password_stays_out_of_a_debug_log(secured, single):
    single.feed(300)
    daemon = single.run(**secured, log_level="debug", variables={"STREAM_OCSVM_KAFKA__SASL_PASSWORD": PASSWORD})
    assert by_id(single.alerts()) == single.reference()
    assert "Authenticated" in daemon.log
    assert PASSWORD not in daemon.log


def test_a_wrong_password_gets_one_message(secured, single, tmp_path):
    (tmp_path / "password").write_text("wrong pony\n")
    options = {"sasl_password_file": str(tmp_path / "password"), "consumer": {"bootstrap_timeout_ms": 3000}}
    message = only_error(single.start(**secured, **options, http_port=None))
    assert message.startswith("The broker rejected the credentials")
    assert "pony" not in message


def test_a_broker_that_is_not_trusted_gets_one_message(secured, single):
    options = secured | {"ssl_cafile": None, "sasl_password": PASSWORD, "consumer": {"bootstrap_timeout_ms": 3000}}
    assert "certificate verify failed" in only_error(single.start("--check", **options))


def test_a_wrong_address_gets_one_message(single):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))  # and never listens
        address = f"127.0.0.1:{held.getsockname()[1]}"
        daemon = single.start(bootstrap_servers=address, consumer={"bootstrap_timeout_ms": 1000}, http_port=None)
        assert only_error(daemon).startswith(f"Cannot reach Kafka at {address}")


@pytest.mark.parametrize(("setting", "role"), [("topics", "in"), ("alert_topic", "alerts")])
def test_a_misspelt_topic_gets_one_message_and_is_not_created(single, setting, role):
    right = f"{single.group}.{role}"
    message = only_error(single.start(**{setting: right + "x"}, http_port=None))
    assert f"There is no topic '{right}x', named in kafka.{setting}. Did you mean '{right}'?" in message
    assert right + "x" not in single.admin.list_topics()


def test_a_state_topic_that_retention_would_empty_is_refused(single):
    single.create_topic(single.state_topic, 1, {"cleanup.policy": "delete"})
    assert "--add-config cleanup.policy=compact" in only_error(single.start("--check"))


def test_a_port_in_use_gets_one_message(single):
    with socket.create_server(("127.0.0.1", 0)) as held:
        assert "Change kafka.http_host or kafka.http_port" in only_error(single.start(http_port=held.getsockname()[1]))


def test_a_refused_setting_ends_with_status_2(single):
    daemon = single.start("--check", consumer={"enable_auto_commit": True})
    assert daemon.exit_status() == 2
    assert "enable_auto_commit is refused" in daemon.log


def test_check_passes_and_changes_nothing(either):
    either.feed(30)
    daemon = either.start("--check")
    assert daemon.exit_status() == 0, daemon.log
    assert "The settings are valid and Kafka is reachable: 3 partitions" in daemon.log
    assert either.state_topic not in either.admin.list_topics()
    assert either.commits() == {}
