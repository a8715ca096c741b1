"""`--check`, and the one message that each kind of mistake gets."""

import socket

import pytest


def only_error(daemon):
    message = daemon.last_words()
    assert len(daemon.log.splitlines()) == 1, daemon.log
    return message


def test_a_wrong_address_gets_one_message(single):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))  # and never listens
        address = f"127.0.0.1:{held.getsockname()[1]}"
        daemon = single.start(bootstrap_servers=address, consumer={"bootstrap_timeout_ms": 1000}, http_port=None)
        assert only_error(daemon).startswith(f"Cannot reach Kafka at {address}")


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
def test_an_address_that_never_answers_gets_one_message(single, protocol):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        options = {"security_protocol": protocol, "consumer": {"bootstrap_timeout_ms": 1000}, "http_port": None}
        assert only_error(single.start(bootstrap_servers=address, **options)).startswith("Cannot reach Kafka")


@pytest.mark.parametrize(("setting", "role"), [("topics", "in"), ("alert_topic", "alerts")])
def test_a_misspelt_topic_gets_one_message_and_is_not_created(single, setting, role):
    right = f"{single.group}.{role}"
    message = only_error(single.start(**{setting: right + "x"}, http_port=None))
    assert f"There is no topic '{right}x', named in kafka.{setting}. Did you mean '{right}'?" in message
    assert right + "x" not in single.admin.list_topics()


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
    assert not either.has_topic(either.state_topic)
    assert not either.has_topic(either.control_topic)
    assert either.commits() == {}
