"""A broker that hangs, or goes away and comes back."""

from .daemons import wait_until

IMPATIENT = {"request_timeout_ms": 2000, "bootstrap_timeout_ms": 2000, "max_poll_records": 20}


def caught_at_work(pipeline, **options):
    pipeline.feed(3000)
    daemon = pipeline.start(snapshot_every=0.2, **options)
    wait_until(lambda: pipeline.backlog() < 2500, daemon, pause=0.002)
    return daemon


def test_a_paused_and_then_a_restarted_broker_lose_no_alert(broker, either):
    daemon = caught_at_work(either, consumer=IMPATIENT | {"group_instance_id": "only"}, is_cold=True)
    broker.pause()
    daemon.wait_for_log("Kafka is unavailable.*Trying again")
    assert daemon.get("/readyz") == (503, "Kafka is unavailable\n")
    assert daemon.get("/healthz")[0] == 200
    assert daemon.metric("keys") is None  # it holds nothing while it waits
    broker.resume()
    either.wait_until_committed(daemon)

    outages = daemon.metric("outages_total")
    either.feed(1500)
    either.disconnect()
    broker.close()
    wait_until(lambda: daemon.metric("outages_total") > outages, daemon)
    broker.start()
    either.connect()
    either.feed(600)
    either.wait_until_committed(daemon)
    daemon.wait_until_ready()
    daemon.stop()
    either.assert_as_if_uninterrupted()


def test_sigterm_ends_a_daemon_that_is_stuck_on_the_broker(broker, single):
    daemon = caught_at_work(single, consumer={"max_poll_records": 20}, shutdown_timeout=0.5)
    broker.pause()
    daemon.process.terminate()
    assert daemon.exit_status() == 1
    assert "Stopped without a last snapshot" in daemon.log
    broker.resume()
