"""Someone is notified by a real Alertmanager with its default timings. The cases share one `group_wait`."""

import re
import resource
import time
from contextlib import ExitStack

from stream_ocsvm import Monitor
from tests.connectors.commands import Process, wait_until
from tests.connectors.receivers import Alertmanager, Hook, get
from tests.connectors.samples import Host, json_lines, written

UNDATED = (("clock", "%H:%M:%S"), ("syslog", "%b %d %H:%M:%S"))


def spike(name, ended_ago=0, time_format=None, step=1):
    """A whole incident of five records."""
    host = Host(name)
    records = host.records(400) + host.records(5, cpu=400) + host.records(10)
    times = [int(time.time()) - ended_ago - step * back for back in range(len(records), 0, -1)]
    spelt = [time.strftime(time_format, time.gmtime(each)) for each in times] if time_format else times
    return [{"time": when} | record for when, record in zip(spelt, records, strict=True)]


def with_a_full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, resource.RLIM_INFINITY))


def test_short_incidents_times_without_a_year_and_a_full_disk_each_notify_once(run, folder, program):
    with ExitStack() as cleanup:
        hook = cleanup.enter_context(Hook())
        alertmanager = Alertmanager(program("prometheus-alertmanager", "alertmanager"), folder, hook, timings=())
        flags = (*Host.FLAGS, "--alertmanager", cleanup.enter_context(alertmanager).url)

        def firing():
            return {alert["labels"]["host"] for alert in alertmanager.firing()}

        run("watch", written("past", json_lines(spike("past", ended_ago=600, step=12))), *flags)
        for name, time_format in UNDATED:
            run("watch", *flags, stdin=json_lines(spike(name, time_format=time_format)))

        # One of these goes on after its spike, and the other ends. Both have paged the opening on its own.
        arguments = ("watch", *flags, "--state", "state", "--http-port", 0)
        full = cleanup.enter_context(Process(arguments, preexec_fn=with_a_full_disk))
        brief = cleanup.enter_context(Process(("watch", *flags)))
        url = "http://" + re.search(r"127\.0\.0\.1:\d+", full.err.until("Paging"))[0]
        brief.err.until("Paging")
        for process, name in ((full, "full"), (brief, "brief")):
            records = spike(name)
            process.send(json_lines(records[:405]))
            wait_until(lambda name=name: name in firing())
            process.send(json_lines(records[405:]))
        brief.stdin.close()
        brief.result()

        wait_until(lambda: b"Cannot save" in get(f"{url}/readyz").data)
        resource.prlimit(full.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_until(lambda: get(f"{url}/readyz").status == 200)
        assert Monitor.load("state").count >= 405

        wait_until(lambda: not firing())
        notified = sorted(alert["labels"]["host"] for alert in alertmanager.notified("firing"))
        assert notified == sorted(["brief", "full", "past", *dict(UNDATED)])
