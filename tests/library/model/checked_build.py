"""Run by test_safety.py, in a process whose engine checks its indices."""

import pytest

from stream_ocsvm import OneClassEnsemble
from stream_ocsvm.engine.runtime.compiler import CHECKS_BOUNDS
from stream_ocsvm.model.estimators import parts_of
from tests.library.samples import gaussian


@pytest.mark.skipif(not CHECKS_BOUNDS, reason="it would read past an array")
def test_the_checks_are_real():
    model = parts_of(OneClassEnsemble().fit(gaussian(300))).model
    model.state.ensemble.density.machine.size = 10_000
    with pytest.raises(IndexError):
        model.forget([0])
