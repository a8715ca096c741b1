"""Where a daemon starts, and what becomes of learned state when the offsets or the settings have changed."""

import zlib

import pytest
from kafka.structs import TopicPartition

from stream_ocsvm import Monitor, MonitorSettings

from .kills import STATIC_MEMBER
from .pipeline import by_id


def test_a_new_group_can_start_at_the_end(single):
    single.feed(200)
    daemon = single.start(consumer={"auto_offset_reset": "latest"})
    daemon.wait_until_ready()
    single.feed(400)
    single.wait_until_committed(daemon)
    assert "new to this group; starting at the latest offset, 200" in daemon.log
    assert by_id(single.alerts()) == by_id(single.judged(0, range(200, 600)))


def test_records_out_of_retention_are_counted_in_the_log_and_the_models_kept(learned):
    learned.feed(600)
    learned.admin.delete_records({TopicPartition(learned.topic, 0): 500})
    log = learned.run().log
    assert "offsets 300 to 499 are out of retention, and 200 of them were never judged" in log
    assert by_id(learned.alerts()) == by_id(learned.judged(0, [*range(300), *range(500, 900)]))


def test_a_replay_that_is_out_of_retention_repeats_no_alert(learned):
    learned.feed(300)
    doomed = learned.start(consumer=STATIC_MEMBER)
    learned.wait_until_committed(doomed)
    doomed.kill()
    delivered = learned.alerts()
    learned.feed(300)
    learned.admin.delete_records({TopicPartition(learned.topic, 0): 400})
    assert "and 0 of them were never judged" in learned.run(consumer=STATIC_MEMBER).log
    later = [each for each in learned.judged(0, [*range(300), *range(400, 900)]) if each["source"]["offset"] >= 600]
    assert by_id(learned.alerts()) == by_id(delivered + later)


@pytest.mark.parametrize("offset", [100, 450])
def test_an_operators_reset_is_obeyed_with_the_models_kept(learned, offset):
    learned.feed(300)
    learned.reset_offset(offset)
    assert f"offset was reset to {offset}. Keeping the 3 models learned up to offset 300" in learned.run().log
    expected = learned.judged(0, [*range(300), *range(offset, 600)])
    assert sorted(learned.alerts(), key=repr) == sorted(expected, key=repr)


def test_state_is_found_after_a_reset_though_its_topic_has_been_widened(learned):
    home = zlib.crc32(learned.topic.encode())
    learned.admin.create_partitions({learned.state_topic: next(count for count in range(2, 30) if home % count)})
    learned.reset_offset(300)
    learned.feed(300)
    assert "Keeping the 3 models" in learned.run().log
    assert by_id(learned.alerts()) == learned.reference()


def test_deleted_offsets_go_on_from_the_snapshot(learned):
    learned.feed(300)
    learned.admin.delete_groups([learned.group])
    assert "expired or was deleted. Going on from the snapshot at offset 300" in learned.run().log
    assert by_id(learned.alerts()) == learned.reference()


def test_settings_that_do_not_fit_the_state_stop_the_daemon_until_it_may_discard_it(learned):
    learned.feed(300)
    stored, delivered = learned.read(learned.state_topic), learned.alerts()
    learned.model["kernel"] = "rbf"
    refusing = learned.start()
    assert refusing.exit_status() == 2
    assert "which cannot change to 'rbf'" in refusing.log
    assert 'kafka.unusable_state = "discard"' in refusing.log
    assert len(learned.read(learned.state_topic)) == len(stored)
    assert learned.commits()[0].offset == 300

    assert "Discarding learned state" in learned.run(unusable_state="discard").log
    assert by_id(learned.alerts()) == by_id(delivered + learned.judged(0, range(300, 600)))


def test_a_setting_that_may_change_does_and_one_left_out_is_reported_as_kept(learned):
    log = learned.run(settings={"alert_rate": 0.01, "warmup": None}).log
    assert "loaded 3 models" in log
    assert "keeps warmup=32. A stored setting" in log


def test_a_missing_snapshot_stops_the_daemon(learned):
    daemon = learned.start(state_topic=f"{learned.group}.misspelt")
    assert daemon.exit_status() == 1
    assert "lacks all or part of the snapshot" in daemon.log


def test_a_damaged_snapshot_stops_the_daemon(learned):
    largest = max(learned.read(learned.state_topic), key=lambda message: len(message.value or b""))
    learned.producer.send(learned.state_topic, largest.value[:-8] + b"damaged!", largest.key).get()
    daemon = learned.start()
    assert daemon.exit_status() == 1
    assert "is damaged: its checksum does not match" in daemon.log


def test_new_keys_start_from_a_fitted_model_before_and_after_a_takeover(single, tmp_path):
    history = [record for *_, record in single.readings(900)]
    Monitor(MonitorSettings(**single.model)).fit(history).save(tmp_path / "history.model")
    for host in (0, 1):
        single.send([(0, None, {"host": f"web-{host}", "cpu": 9000.0, "memory": 50.0})])
        single.run("--model", tmp_path / "history.model")
    assert len(single.alerts()) == 2
    assert by_id(single.alerts()) == single.reference(seed=Monitor.load(tmp_path / "history.model"))


def test_a_frozen_daemon_needs_models_and_teaches_them_nothing(single):
    single.feed(300)
    assert "no stored models" in single.start("--frozen").last_words(status=2)
    single.run()
    single.send([(0, None, {"host": "web-0", "cpu": 30.0, "memory": 50.0})] * 100)
    lines = single.run("--frozen", "--adapt-after", 20, "--emit", "all", alert_topic=None).output
    assert len(lines) == 100
    assert len({line["score"] for line in lines}) == 1 and lines[-1]["alert"]
