"""A cluster that stops answering. Brokers that die are in `slow`."""

from .pipeline import IMPATIENT
from .waiting import wait_until


def cut_off_at_work(gateway, pipeline, consumer, **options):
    pipeline.feed(3000)
    consumer = consumer | {"max_poll_records": 20, "group_instance_id": "only"}
    daemon = pipeline.start(bootstrap_servers=gateway.address, snapshot_every=0.2, consumer=consumer, **options)
    wait_until(lambda: pipeline.backlog() < 2500, daemon, pause=0.002)
    gateway.withhold = lambda api, request: True
    return daemon


def test_an_outage_loses_no_alert(gateway, either):
    daemon = cut_off_at_work(gateway, either, IMPATIENT)
    daemon.wait_for_log("Kafka is unavailable.*Trying again")
    assert daemon.get("/readyz") == (503, "Kafka is unavailable\n")
    assert daemon.get("/healthz")[0] == 200
    assert daemon.metric("keys") is None  # it holds nothing while it waits
    gateway.withhold = lambda api, request: False
    either.feed(600)
    either.wait_until_committed(daemon)
    daemon.wait_until_ready()
    daemon.stop()
    either.assert_as_if_uninterrupted()


def test_sigterm_ends_a_daemon_that_is_stuck_on_the_broker(gateway, single):
    daemon = cut_off_at_work(gateway, single, {}, shutdown_timeout=0.5)
    daemon.process.terminate()
    assert daemon.last_words().startswith("Stopped without a last snapshot")


def test_a_transactional_id_that_expired_while_idle_is_no_outage(listeners, single):
    single.delivery = "exactly-once"
    single.feed(300)
    daemon = single.start()
    single.wait_until_committed(daemon)

    def has_expired():
        listed = single.admin.list_transactions().values()
        return not any(each.transactional_id.startswith(single.group) for broker in listed for each in broker)

    wait_until(has_expired, daemon, pause=0.5)
    single.feed(300)
    single.wait_until_committed(daemon)
    assert "forgotten an idle transactional id" in daemon.log
    assert daemon.metric("outages_total") == 0
    single.assert_as_if_uninterrupted()
