"""No interrupt, thread or damaged cache can crash the process or break a model."""

import copy
import io
import os
import pickle
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from river import compose

from stream_ocsvm import OneClassEnsemble, OneClassSVM
from tests.library.samples import as_dicts, gaussian

both_kinds = pytest.mark.parametrize("kind", [OneClassSVM, OneClassEnsemble])


def eventful_calls(model):
    """Calls that warm up, add features, grow the summary and accept a new normal, by the short way and the long."""
    rows = gaussian(400, 4)
    rows[330:] += 50
    for record in as_dicts(rows[:10, :2]):
        model.learn_one(record)
    model.learn_many(as_dicts(rows[10:200, :3]))
    model.learn_one(as_dicts(rows[200:201])[0])
    model.learn_many(as_dicts(rows[201:345]))
    for record in as_dicts(rows[345:355]):
        model.learn_one(record)


def lines_of(call, stop_at=None):
    """Run a call and count the library's lines in it. Interrupt it before the line `stop_at`, as Ctrl-C would."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += event == "line"
        if count == stop_at:
            raise KeyboardInterrupt
        return trace if "stream_ocsvm" in Path(frame.f_code.co_filename).parts else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        with suppress(KeyboardInterrupt):
            call()
    finally:
        sys.settrace(before)
    return count


@both_kinds
def test_after_an_interrupt_at_any_line_the_model_works_and_its_snapshot_loads(kind):
    def new():
        return kind(budget=200, warmup=40, adapt_after=20)

    eventful_calls(new())
    total, later = lines_of(lambda: eventful_calls(new())), as_dicts(gaussian(150, 4, seed=1))
    for stop_at in random.Random(0).sample(range(1, total), 100):
        model = new()
        lines_of(lambda model=model: eventful_calls(model), stop_at)
        twin = pickle.loads(pickle.dumps(model))
        assert model.score_one(later[0]) == twin.score_one(later[0])
        np.testing.assert_array_equal(model.score_learn_many(later), twin.score_learn_many(later))
        assert model.decision_one(dict.fromkeys("abcd", -1e4)) < 0


@both_kinds
def test_threads_take_turns(kind):
    model, start = kind(budget=300), threading.Barrier(4)

    def work(seed):
        start.wait()
        for record in as_dicts(gaussian(1500, 2 + seed, seed)):
            assert np.isfinite(model.score_one(record))
            model.learn_one(record)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert model.n_records_ == 6000
    assert model.decision_one({"a": 50.0, "b": 0.0}) < 0


@both_kinds
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: compose.Discard("note") | model])
def test_a_clone_with_its_attributes_is_a_trained_copy(kind, wrap):
    model, records = wrap(kind()), as_dicts(gaussian(600))
    for record in records[:400]:
        model.learn_one(record)
    clone, untouched = model.clone(include_attributes=True), copy.deepcopy(model)
    assert clone.score_one(records[-1]) == model.score_one(records[-1]) != 0
    for record in records[400:]:
        clone.learn_one(record)
    assert model.score_one(records[-1]) == untouched.score_one(records[-1]) != clone.score_one(records[-1])


@both_kinds
def test_labels_given_to_fit_get_a_warning(kind):
    with pytest.warns(UserWarning, match="times, not labels"):
        kind().fit(gaussian(100), np.zeros(100))


def run_python(*arguments, **variables):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_file_that_was_cut_short_is_compiled_again(tmp_path, suffix):
    program = tmp_path / "program.py"
    program.write_text(
        "from stream_ocsvm.engine.runtime.compiler import entry_point\n"
        "def double(number): return 2 * number\n"
        "assert entry_point(double, 'int64(int64)')(21) == 42\n"
    )
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    run_python(program, **cache)
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    assert "Compiling" in run_python(program, **cache).stderr
    assert "Compiling" not in run_python(program, **cache).stderr


def test_a_cache_that_cannot_be_written_is_used(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import sys, tempfile\n"
        "from stream_ocsvm.engine.runtime.compiler import entry_point\n"
        "def refuse(**_): raise PermissionError  # a folder's mode would not stop root\n"
        "if sys.argv[1:]: tempfile.TemporaryFile = refuse\n"
        "def double(number): return 2 * number\n"
        "assert entry_point(double, 'int64(int64)')(21) == 42\n"
    )
    in_tree = {"NUMBA_CACHE_DIR": "", "NUMBA_CACHE_LOCATOR_CLASSES": ""}
    assert "Compiling" in run_python(program, **in_tree).stderr
    assert "Compiling" not in run_python(program, "read-only", **in_tree).stderr


@both_kinds
def test_a_pickle_names_the_public_class_and_holds_plain_data(kind):
    named = []

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.append(f"{module}.{name}")
            return super().find_class(module, name)

    model = kind().fit([dict(zip(np.array(["a", "b"]), row, strict=True)) for row in gaussian(300)[:, :2]])
    twin = Watching(io.BytesIO(pickle.dumps(model))).load()
    assert named == [f"stream_ocsvm.{kind.__name__}"]
    assert twin.score_one({"a": 1.0, "b": 2.0}) == model.score_one({"a": 1.0, "b": 2.0})


def test_the_properties_hold_with_every_index_checked():
    folder = Path(__file__).parent
    checked = [folder / "test_invariants.py", folder / "checked_build.py"]
    run_python("-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *checked, NUMBA_BOUNDSCHECK="1")
