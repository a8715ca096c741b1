"""Lists all that a program can rely on, a line for each thing, by asking the installed package.

To pin a release, run this with its interpreter: python -P tests/released/interface.py > tests/released/VERSION.txt
"""

import inspect
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args, get_origin

from stream_ocsvm_connectors.kafka.settings import KafkaSettings

import stream_ocsvm

COMMAND = (sys.executable, "-P", "-m", "stream_ocsvm_connectors")
ROUTES = ("/metrics", "/healthz", "/readyz", "/incidents")
PATIENCE = 90


def _parameters(name, function):
    """A parameter that can be given by position keeps its position."""
    with suppress(ValueError):  # a built-in may have no signature
        for position, parameter in enumerate(inspect.signature(function).parameters.values()):
            place = f" at {position}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
            yield f"{name}({parameter.name})"
            yield f"{name}({parameter.name}{place})"
            if parameter.default is not parameter.empty:
                yield f"{name}({parameter.name} is optional)"


def _members(name, thing):
    kind = thing if inspect.isclass(thing) else type(thing)
    ours = [base for base in kind.__mro__ if base.__module__.startswith("stream_ocsvm")]
    inherited = {member for base in kind.__mro__ if base not in ours for member in vars(base)}
    for member in dir(thing):
        is_ours = member not in inherited or any(member in vars(base) for base in ours)
        if is_ours and not member.startswith(("_", "model_")):
            yield f"{name}.{member}"
            if inspect.isroutine(method := getattr(kind, member, None)):
                yield from _parameters(f"{name}.{member}", method)


def library():
    for name in stream_ocsvm.__all__:
        thing = getattr(stream_ocsvm, name)
        yield name
        if inspect.isclass(thing) and issubclass(thing, Exception):
            yield from (f"{name} is a {base.__name__}" for base in thing.__mro__[1:-3])
        elif name == "MonitorSettings":
            yield from (f"{name}.{member}" for member in ("checked",) if hasattr(thing, member))
        else:
            yield from _parameters(name, thing)
            yield from _members(name, thing) if inspect.isclass(thing) else ()
    monitor = stream_ocsvm.Monitor(fields="a,b")
    outcome = monitor.process([{"a": 1}])
    yield from _members("Monitor", monitor)
    yield from _members("Outcome", outcome)
    yield from _members("Outcome.table", outcome.table)
    yield from _members("NameProblem", monitor.name_problems()[0])


def _choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def settings():
    for prefix, model in (("", stream_ocsvm.MonitorSettings), ("kafka.", KafkaSettings)):
        for name, field in model.model_fields.items():
            yield f"{prefix}{name}"
            yield from (f"{prefix}{name} = {choice}" for choice in _choices(field.annotation))


def _help(*command):
    """From a new process, since the first help shown in a process fixes the width of the rest."""
    return subprocess.check_output([*COMMAND, *command, "--help"], env=os.environ | {"COLUMNS": "1000"}, text=True)


def flags():
    for command in re.findall(r"^│ ([a-z]+) ", _help(), re.MULTILINE):
        yield command
        for line in re.findall(r"^│ (?:\* +| {3})?(-.*?)(?:  |│| [A-Z][a-z])", _help(command), re.MULTILINE):
            names = re.findall(r"(?<!\S)-[\w-]+", line)
            choices = re.findall(r"[\w.,]+(?=\|)|(?<=\|)[\w.,]+", line)
            yield from (f"{command} {name}" for name in names)
            yield from (f"{command} {names[0]} {choice}" for choice in choices)


def _paths(value, prefix):
    if isinstance(value, list):
        for entry in value:
            yield from _paths(entry, f"{prefix}[]")
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield f"{prefix}.{name}"
            yield from _paths(inner, f"{prefix}.{name}")


def output():
    records = [{"time": n, "host": "a", "cpu": 900 if n == 500 else n * 7 % 11, "bad": n == 500} for n in range(600)]
    with tempfile.TemporaryDirectory() as folder:
        data, state = Path(folder, "data.json"), Path(folder, "state")
        data.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        watched = (data, "--key=host", "--fields=cpu", "--algorithm=ocsvm", "--style=json")
        for command in (
            ("watch", *watched, "--emit=all", "--close-after=none", "--state", state),
            ("watch", *watched, "--emit=incidents"),
            ("backtest", *watched, "--label=bad"),
            ("inspect", state, "--style=json"),
        ):
            for line in subprocess.run([*COMMAND, *command], capture_output=True, check=True).stdout.splitlines():
                event = json.loads(line)
                if "files" in event:
                    event["files"] = None  # its entries are named after the files
                yield from _paths(event, event["type"])


def _get(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""


def http():
    """The daemon serves while it waits for its broker, which here never answers."""
    with socket.create_server(("127.0.0.1", 0)) as broker, tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        config.write(f'[kafka]\nbootstrap_servers="127.0.0.1:{broker.getsockname()[1]}"\ntopics="in"\nhttp_port={port}')
        config.flush()
        with subprocess.Popen([*COMMAND, "kafka", "--config", config.name], stderr=subprocess.DEVNULL) as daemon:
            try:
                replies, deadline = None, time.monotonic() + PATIENCE
                while not replies:
                    assert daemon.poll() is None and time.monotonic() < deadline, "the daemon never served"
                    time.sleep(0.05)
                    with suppress(urllib.error.URLError):
                        replies = {route: _get(f"http://127.0.0.1:{port}{route}") for route in ROUTES}
            finally:
                daemon.kill()
    yield from (route for route, (status, _) in replies.items() if status != 404)
    yield from re.findall(r"^# TYPE (.*)", replies["/metrics"][1], re.MULTILINE)


SECTIONS = {section.__name__: section for section in (library, settings, flags, output, http)}


def listed(section):
    return {f"{section}: {entry}" for entry in SECTIONS[section]()}


if __name__ == "__main__":
    print(*sorted(line for section in SECTIONS for line in listed(section)), sep="\n")
