"""What the ensemble adds to a single machine: its members, their reasons, and being the monitor's default."""

import numpy as np
import pytest
from river import anomaly

from stream_ocsvm import Monitor, MonitorSettings, OneClassEnsemble, OneClassSVM, SettingsError, SettingsMismatch
from tests.library.model.oracles import kernel_of, sklearn_plane
from tests.library.samples import as_dicts, gaussian, shuttle


def coupled(count, seed=0, width=12):
    """Sensors that follow three hidden causes, in units of their own, and the level that each would have unshaken."""
    mixing, units = gaussian(3, width, seed=99), np.logspace(-2, 3, width)
    levels = gaussian(count, 3, seed) @ mixing
    return (levels + 0.05 * gaussian(count, width, seed + 1)) * units + 7, levels * units + 7, units


def pair(count, seed=0):
    requests, noise, other = gaussian(count, seed=seed).T
    return np.c_[1000 + 200 * requests, 50 + 10 * requests + noise, other]


@pytest.mark.parametrize("name", ["bulk", "relations", "density"])
@pytest.mark.parametrize("budget", [20, 200])
def test_each_member_equals_a_batch_solver_on_its_summary(name, budget):
    stream = np.c_[pair(4000), np.exp(1.5 * gaussian(4000, 1, seed=1))]
    stream[np.random.default_rng(0).random(stream.shape) < 0.02] = np.nan
    model = OneClassEnsemble(budget=budget, half_life=1500, tol=1e-5)
    for part in np.split(stream, [300, 1234, 2500]):
        model.learn_many(part)
        member = model.members_[name]
        assert type(member) is OneClassSVM
        points, weights = member.points_, member.weights_
        probes = np.vstack([points, (points + points[::-1]) / 2])
        centred = [(rows - points.mean(axis=0)) / member.scale_ for rows in (points, probes)]
        if member.nu < 1:
            solution = sklearn_plane(kernel_of(member), *centred, member.nu, weights)
            support, offset = solution.decision + solution.offset, solution.offset
        else:  # the bounds leave one solution
            support = kernel_of(member)(centred[1], centred[0]) @ weights / weights.sum()
            offset = support[: len(points)].max()
        np.testing.assert_allclose(np.exp(-member.score_many(probes)), support, atol=1e-3 * offset)
        assert member.rho_ == pytest.approx(offset, rel=1e-3)


def test_its_attributes_are_those_of_its_first_member():
    model = OneClassEnsemble().fit(as_dicts(pair(2000), ["z", "b", "a"]))
    first = next(iter(model.members_.values()))
    for name in ("points_", "weights_", "alpha_", "scale_", "gamma_", "rho_", "threshold_", "feature_names_", "nu"):
        np.testing.assert_array_equal(getattr(model, name), getattr(first, name))
    assert [member.is_warm_ for member in OneClassEnsemble().members_.values()] == [False] * 3


def test_a_record_alerts_exactly_when_its_score_is_above_the_threshold():
    rows, model, found = pair(6000), OneClassEnsemble(), 0
    rows[2000::100, 1] += 8
    rows[4000:4020, 2] += 20
    for record in as_dicts(rows):
        is_alert = model.decision_one(record) < 0
        assert is_alert == (model.score_one(record) > model.threshold_)
        model.learn_one(record)
        found += is_alert
    assert found >= 55


def test_rivers_filters_find_the_broken_relations_that_the_decision_finds():
    rows, planted = pair(12_000), np.arange(6000, 12_000, 1000)
    rows[planted, 1] += 8
    guard, flags = anomaly.QuantileFilter(OneClassEnsemble(), q=0.998, protect_anomaly_detector=False), []
    for record in as_dicts(rows):
        flags.append(guard.classify(guard.score_one(record)))
        guard.learn_one(record)
    assert np.array(flags)[planted].all()


@pytest.mark.parametrize("size", [0.7, 3, 30])
def test_the_sensor_that_is_off_is_named_first_with_the_value_that_the_others_imply(size):
    model = OneClassEnsemble().fit(coupled(5000)[0])
    rows, levels, units = coupled(120, seed=5)
    named = close = 0
    for number, (row, level) in enumerate(zip(rows, levels, strict=True)):
        planted = number % len(units)
        row[planted] += size * units[planted] * (-1) ** (number // len(units))
        assert model.decision_many([row]) < 0
        name, cause = next(iter(model.explain_one(dict(enumerate(row))).items()))
        named += name == planted and cause["share"] > 0.5
        close += abs(cause["expected"] - level[planted]) < 0.3 * units[planted]
    assert min(named, close) >= 0.9 * len(rows)


def test_both_of_a_pair_are_named_when_either_could_be_at_fault():
    explanation = OneClassEnsemble().fit(as_dicts(pair(5000))).explain_one({"a": 880, "b": 56, "c": 0})
    assert min(explanation["a"]["share"], explanation["b"]["share"]) > 0.2
    assert (explanation["a"]["expected"], explanation["b"]["expected"]) == pytest.approx((1120, 44), rel=0.03)


def test_no_value_is_expected_far_outside_those_seen():
    records = shuttle()[0][:12_000]
    rows, model = np.array([list(record.values()) for record in records], float), OneClassEnsemble()
    model.learn_many(rows[:10_000])
    expected, reach = model.explain_many(rows[10_000:]).expected, np.ptp(rows, axis=0)
    assert ((rows.min(axis=0) - reach < expected) & (expected < rows.max(axis=0) + reach)).all()


def test_a_value_in_a_gap_is_named_with_a_mode_beside_it():
    rows = gaussian(5000)
    rows[::2, 1] += 30
    model, odd = OneClassEnsemble().fit(as_dicts(rows)), {"a": 0.5, "b": 19.0, "c": -1.0}
    name, cause = next(iter(model.explain_one(odd).items()))
    assert model.decision_one(odd) < 0
    assert (name, cause["expected"]) == ("b", pytest.approx(30, abs=3))


def test_a_missing_value_breaks_no_relation_and_hides_none():
    model, (rows, _, units) = OneClassEnsemble().fit(coupled(5000)[0]), coupled(1000, seed=5)
    rows[:, 1:][np.random.default_rng(0).random((1000, 11)) < 0.2] = np.nan
    assert np.mean(model.decision_many(rows) < 0) < 0.01
    rows[:, 0] += 1.5 * units[0]
    assert np.mean(model.decision_many(rows) < 0) > 0.9


@pytest.mark.parametrize(
    ("settings", "record", "alerts"),
    [
        ({}, (1000, 62), 1),
        ({"tolerance": {"b": 15}}, (1000, 62), 0),
        ({"tolerance": {"a": 20, "b": 5, "c": 5}}, (1000, 62), 1),
        ({"direction": {"b": "down"}}, (1000, 62), 0),
        ({"direction": {"b": "up"}}, (1000, 62), 1),
        ({}, (-1000, -50), 1),
        ({"direction": {"a": "up", "b": "up"}}, (-1000, -50), 0),
        ({"direction": {"a": "up", "b": "up"}}, (3000, 150), 1),
    ],
)
def test_tolerance_and_direction_hold_for_every_member(settings, record, alerts):
    monitor = Monitor(**settings).fit(as_dicts(pair(5000)))
    assert monitor.process(as_dicts([[*record, 0.0]])).alerts == alerts


@pytest.mark.parametrize(
    ("given", "algorithm"),
    [({}, "ensemble"), ({"budget": 64}, "ensemble"), ({"nu": 0.5}, "ocsvm"), ({"alert_rate": None}, "ocsvm")],
)
def test_it_is_the_default_unless_a_setting_describes_a_single_machine(given, algorithm):
    assert MonitorSettings(**given).algorithm == algorithm
    estimator = Monitor(**given).fit(as_dicts(gaussian(300))).estimator()
    assert type(estimator) is {"ensemble": OneClassEnsemble, "ocsvm": OneClassSVM}[algorithm]


def test_what_an_ensemble_cannot_have_is_refused_with_the_remedy():
    with pytest.raises(SettingsError, match=r"alert_rate cannot be none.*OneClassSVM"):
        OneClassEnsemble(alert_rate=None)
    with pytest.raises(SettingsError, match=r"kernel cannot be 'rbf'.*algorithm=ocsvm"):
        Monitor(algorithm="ensemble", kernel="rbf")
    with pytest.raises(SettingsError, match="nu cannot be"):
        OneClassEnsemble().nu = 0.1
    with pytest.raises(SettingsMismatch, match="budget"):
        OneClassEnsemble().budget = 7


def test_a_relation_is_seen_in_any_block_of_a_wide_record():
    rows = gaussian(3000, 300)
    rows[:, 281] = rows[:, 280] + 0.05 * rows[:, 281]
    model, odd = OneClassEnsemble().fit(rows[1:]), rows[0]
    odd[280:282] = 1.5, -1.5
    assert model.decision_many([odd]) < 0
    assert next(iter(model.explain_one(dict(enumerate(odd))))) in (280, 281)
