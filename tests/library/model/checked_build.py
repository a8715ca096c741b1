"""Run by test_safety.py, in a process whose engine checks its indices."""

import pytest

from stream_ocsvm import OneClassEnsemble
from stream_ocsvm.engine.runtime.compiler import CHECKS_BOUNDS
from stream_ocsvm.model.kinds import parts_of
from tests.library.samples import gaussian


@pytest.mark.skipif(not CHECKS_BOUNDS, reason="it would read past an array")
def test_the_checks_are_real():
    detector = parts_of(OneClassEnsemble().fit(gaussian(300))).detector
    detector.model.ensemble.density.machine.size = 10_000
    with pytest.raises(IndexError):
        detector.forget([0])
