"""The report as a browser shows it."""

import base64
import json
import re
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from stream_ocsvm_connectors.backtest.charts import MOST_KEYS
from stream_ocsvm_connectors.backtest.report import MOST_INCIDENTS

from tests.connectors.samples import json_lines, readings, table, written

NAME = '<img src=x onerror="document.title=1"> $\\alpha$ {{ 7 * 7 }} %{y}'
KEY = "</td></option></script><script>document.title=2</script><!--"
LARGEST_PAGE = 11_000_000
CHARTS = """[...document.querySelectorAll(".plot")].map(plot => (
    {range: plot.layout?.xaxis.range, lines: plot.data?.slice(2).map(trace => trace.y)}))"""


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        path = program("chromium", "chromium-browser", "google-chrome")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@contextmanager
def opened(browser, path, **options):
    """The page may fetch nothing and raise no error. The reader's zone must not move its times."""
    requests, errors = [], []
    with browser.new_page(offline=True, timezone_id="America/Denver", **options) as page:
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(path.as_uri())
        page.locator(".plot .main-svg").first.wait_for()
        yield page
    assert (set(requests), errors) == ({path.as_uri()}, [])


def data(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text())[1])


def sections(path):
    return data(path)["sections"]


def numbers(packed, kind="<f4"):
    return np.frombuffer(base64.b64decode(packed), kind)


def test_a_browser_shows_it_all_with_no_network_and_names_stay_text(run, folder, browser):
    spikes = range(350, 360)
    records = [
        {"time": record["time"], NAME: record["cpu"], "load": record["load"], "host": KEY, "bad": number in spikes}
        for number, record in enumerate(readings(500, spikes), 1)
    ]
    flags = ("--key", "host", "--label", "bad", "--confirm", "3/3", "--report", "report.html")
    run("backtest", written("<b>in.jsonl", json_lines(records)), *flags)
    with opened(browser, folder / "report.html") as page:
        page.locator("#incidents button").click()
        assert page.title() == "Backtest of <b>in.jsonl"
        assert (page.locator("b, img").count(), page.locator("script").count()) == (0, 3)
        assert page.locator(".series figcaption").all_inner_texts() == [NAME, "load"]
        assert page.locator("#key option").all_inner_texts() == [f"{KEY}: 1 page"]
        for figure, value in (("Recall", "100%"), ("Events found", "1 of 1"), ("Pages a day", "5.9")):
            assert page.locator(f"dt:text-is('{figure}') + dd").inner_text() == value
        assert [page.locator(f"#{name} tbody tr").count() for name in ("alert_rate", "confirm", "tolerance")] == [
            5,
            5,
            4,
        ]
        assert "3/3 (this run)" in page.locator("#confirm [aria-current]").inner_text()
        started, key, lasted, alerts, *verdicts, why = page.locator("#incidents tbody td").all_inner_texts()
        assert (started[:19], key, lasted, alerts) == ("2024-05-01 05:49:00", KEY, "9 min", "10")
        assert verdicts == ["critical", "recovered", "true"]
        assert why.startswith(f"{NAME} is 2")
        assert NAME in page.locator("#picked").inner_text()
        assert page.locator(".blamed figcaption").all_inner_texts() == [NAME]
        page.set_viewport_size({"width": 400, "height": 800})
        page.wait_for_function("() => document.documentElement.scrollWidth <= 400")


def test_the_reader_picks_a_key_and_zooms_into_an_incident(run, folder, browser):
    hosts = {"a": readings(900, (), host="a"), "b": readings(900, range(700, 710), host="b")}
    records = [record | {"bad": False} for pair in zip(*hosts.values(), strict=True) for record in pair]
    records[1000]["bad"] = True
    flags = ("--key", "host", "--label", "bad", "--confirm", "3/3", "--report", "page.html", "--no-sweep")
    run("backtest", "-", *flags, stdin=table(records))
    with opened(browser, folder / "page.html") as page:
        assert page.locator("#key option").all_inner_texts() == ["All keys", "b: 1 page", "a: 0 pages"]
        assert page.locator(".series").count() == 0

        page.select_option("#key", label="a: 0 pages")
        _, cpu, _ = page.evaluate(CHARTS)
        low, high, values = cpu["lines"]
        assert values == pytest.approx([record["cpu"] for record in hosts["a"]], abs=1e-4)
        assert np.mean((np.array(low[-500:]) < values[-500:]) & (np.array(high[-500:]) > values[-500:])) > 0.9
        assert np.median(np.subtract(high, low)) < 10 * np.std(values)

        assert (page.locator("#incidents tbody tr:visible").count(), page.locator("#next").is_disabled()) == (0, True)
        assert page.locator("#missed tbody tr:visible").count() == 1

        page.select_option("#key", label="All keys")
        page.locator("#incidents button").click()
        assert page.locator("#key option:checked").inner_text() == "b: 1 page"
        charts = page.evaluate(CHARTS)
        assert {tuple(edge[:16].replace(" ", "T") for edge in chart["range"]) for chart in charts} == {
            ("2024-05-01T10:39", "2024-05-01T12:48")
        }
        assert max(charts[1]["lines"][2]) == pytest.approx(max(record["cpu"] for record in hosts["b"]), abs=1e-4)

        box = page.locator(".series .plot").first.bounding_box()
        page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 50, steps=5)
        page.mouse.up()
        page.wait_for_function(f"() => {CHARTS}.every(chart => chart.lines.at(-1).length < 40)")
        assert all(chart["range"][0][11:13] == "11" for chart in page.evaluate(CHARTS))

        page.locator("#whole").click()
        assert len(page.evaluate(CHARTS)[1]["lines"][2]) == 900
        page.locator("#missed button").click()
        assert page.locator("#key option:checked").inner_text() == "a: 0 pages"
        page.locator("#next").click()
        assert page.locator("#key option:checked").inner_text() == "b: 1 page"


def test_tables_stepping_and_zoom_follow_the_key_also_by_keyboard_and_after_back(run, folder, browser):
    spikes = {"a": {*range(400, 405), *range(800, 805)}, "b": set(range(600, 605))}
    hosts = [readings(900, own, host=host) for host, own in spikes.items()]
    records = [record for pair in zip(*hosts, strict=True) for record in pair]
    run("backtest", "-", "--key", "host", "--confirm", "3/3", "--report", "page.html", stdin=table(records))
    with opened(browser, folder / "page.html", viewport={"width": 700, "height": 700}, color_scheme="dark") as page:
        whole = page.evaluate(CHARTS)[0]["range"]
        assert page.locator("#incidents .why").first.bounding_box()["width"] > 600
        assert page.evaluate("document.documentElement.scrollWidth") <= 700
        assert page.evaluate("document.querySelector('.plot').layout.paper_bgcolor") == "#15181d"

        page.select_option("#key", label="a: 2 pages")
        assert page.locator("#incidents .key:visible").all_inner_texts() == ["a", "a"]
        starts = []
        for _ in range(3):
            page.locator("#next").click()
            starts.append(page.locator("#picked").inner_text()[11:16])
        assert starts == ["06:39", "13:19", "06:39"]
        page.select_option("#key", label="b: 1 page")
        assert [chart["range"] for chart in page.evaluate(CHARTS)] == [whole] * 3

        page.locator("#incidents button:visible").press("Enter")
        assert page.evaluate("document.activeElement.id") == "picked"
        assert 0 <= page.locator("#picked").bounding_box()["y"] < 700
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        assert page.evaluate("document.activeElement.closest('tr').querySelector('.key').textContent") == "b"

        page.goto("about:blank")
        page.go_back()
        page.locator(".plot .main-svg").first.wait_for()
        is_of_all = page.locator("#key option:checked").inner_text() == "All keys"
        assert page.locator(".series").count() == (0 if is_of_all else 2)
        assert page.locator("#incidents tbody tr:visible").count() == (3 if is_of_all else 1)


def test_large_values_a_gap_and_a_zone_are_drawn_as_they_are(run, folder, browser):
    used = 500e9 + np.random.default_rng(0).normal(0, 500, 600).round() - 20_000 * (np.arange(600) // 5 == 100)
    records = [{"time": 1714521600 + 60 * (at + 300 * (at >= 400)), "used": x} for at, x in enumerate(used.tolist())]
    flags = ("--timezone", "Asia/Tokyo", "--confirm", "3/3", "--report", "page.html", "--no-sweep")
    run("backtest", "-", *flags, stdin=table(records))
    with opened(browser, folder / "page.html") as page:
        assert "From 2024-05-01 09:00:00 to 2024-05-01 23:59:00. All times are in Asia/Tokyo" in page.inner_text("main")
        assert page.evaluate(CHARTS)[1]["lines"][2].index(None) == 400
        page.locator("#incidents button", has_text="2024-05-01 22:20:00").click()
        assert page.evaluate(CHARTS)[1]["range"][0].startswith("2024-05-01T21:20")
        ticks, left = page.locator(".series .y2tick text").all(), page.locator(".series .plot").bounding_box()["x"]
        assert "499.99999G" in [tick.text_content() for tick in ticks]
        assert all(tick.bounding_box()["x"] >= left for tick in ticks)
        hover = page.evaluate("document.querySelector('.series .plot').data.at(-1).text")[61]  # one is off the left
        assert float(hover.split(", ")[0].replace(",", "")) == pytest.approx(used[500], abs=10)


@pytest.mark.parametrize(
    ("rise", "flags", "words"),
    [
        (100, ("--confirm", "5/5"), "Held back by --confirm 5/5: it had only 3 alerts"),
        (100, ("--tolerance", "load=1000"), "Held back by --tolerance"),
        (100, ("--tolerance", "load=1000", "--preset", "metrics"), "Held back by --tolerance"),
        (100, ("--direction", "load=down"), "Held back by --direction"),
        (0, ("--confirm", "3/3", "--preset", "metrics"), "It stayed below the threshold"),
    ],
)
def test_a_missed_event_says_what_held_it_back(run, folder, rise, flags, words):
    records = [record | {"bad": 800 <= at < 803} for at, record in enumerate(readings(900, ()))]
    for record in records[800:803]:
        record["load"] += rise
    run("backtest", "-", *flags, "--label", "bad", "--report", "page", "--no-sweep", stdin=table(records))
    missed = re.search('id="missed".*?</section>', (folder / "page").read_text(), re.DOTALL)[0]
    assert words in missed
    if rise:
        assert f"load is {records[800]['load']:.0f}"[:10] in missed
        assert sections(folder / "page")[0]["fields"][int(re.search(r'data-lead="(\d)', missed)[1])]["name"] == "load"


def test_an_event_that_the_floor_held_back_has_its_true_peak(run, folder):
    values = np.random.default_rng(0).uniform(99, 101, 3000)
    values[2900] = 101.9
    records = [{"time": 1714521600 + 60 * at, "x": x, "bad": at == 2900} for at, x in enumerate(values.tolist())]
    run(
        "backtest", "-", "--preset", "metrics", "--label", "bad", "--report", "page", "--no-sweep", stdin=table(records)
    )
    peak, why = re.search('data-label="Peak">(.*?)<(.*)', (folder / "page").read_text()).groups()
    assert "Held back by the floor" in why
    assert float(peak) > 1


def test_a_drift_is_shaded_while_it_lasts_and_drawn_beside_its_reference(run, folder):
    values = np.random.default_rng(0).normal(size=(9000, 2))
    values[2000:, 0] += np.linspace(0, 14, 7000)
    records = [{"vibration": vibration, "heat": heat} for vibration, heat in values.tolist()]
    run("fit", written("normal", table(records[:2000])), "-o", "model")
    flags = ("--model", "model", "--confirm", "5/5", "--report", "page", "--no-sweep")
    events = run("backtest", "-", *flags, stdin=table(records[2000:])).events
    [drift] = [event for event in events if event.get("cause") == "drift"]
    drawn = data(folder / "page")
    assert numbers(drawn["sections"][0]["incidents"], "<f8")[-2:].tolist() == [drift["source"]["line"], 7001]
    [reason] = [each for each in drawn["reasons"] if "when the incident opened" in each["caption"]]
    assert numbers(reason["expected"], "<f8") == pytest.approx([0, 0], abs=0.1)


def test_a_reason_that_the_band_does_not_show_gets_a_chart_of_its_own(run, folder, browser):
    values = np.random.default_rng(0).normal(size=2000) + 1.5 * (np.arange(2000) >= 1900)
    flags = ("--views", "value,mean:32", "--confirm", "3/3", "--report", "page.html", "--no-sweep")
    *_, incident, _ = run("backtest", "-", *flags, stdin="x\n" + "\n".join(map(str, values))).events
    reason = incident["because"][0]
    with opened(browser, folder / "page.html") as page:
        page.locator("#incidents button").last.click()
        assert reason["aspect"] in page.locator(".told figcaption").inner_text()
        expected, told = page.evaluate(CHARTS)[1]["lines"]
        assert min(told) <= reason["value"] <= max(told)
        assert min(told) > max(expected)


def test_every_listed_incident_has_a_chart_of_its_leading_field(run, folder):
    rows = np.random.default_rng(0).normal(size=(300, MOST_KEYS + 2, 8))
    for host in range(MOST_KEYS + 2):
        for field in range(5):
            rows[260 + 8 * field : 262 + 8 * field, host, (host + field) % 8] += 100
    records = [
        dict(zip("abcdefgh", row, strict=True), host=host)
        for step in rows.round(2).tolist()
        for host, row in enumerate(step)
    ]
    flags = ("--key", "host", "--confirm", "2/2", "--close-after", 2, "--report", "page", "--no-sweep")
    *incidents, _ = run("backtest", "-", *flags, stdin=table(records)).events
    drawn = sections(folder / "page")
    buttons = re.findall(r'data-section="(\d+)"[^>]*data-lead="(\d+)', (folder / "page").read_text())
    assert len(incidents) > 4 * MOST_KEYS
    assert [
        (drawn[int(at)]["title"].partition(":")[0], drawn[int(at)]["fields"][int(lead)]["name"]) for at, lead in buttons
    ] == [(each["key"], each["because"][0]["feature"]) for each in incidents]


def test_a_key_of_many_series_shows_those_to_blame_and_why_an_event_was_missed(run, folder, browser):
    random, lines = np.random.default_rng(0), []
    faults = {("b", 40): {37: 300, 38: 30}, ("a", 45): {39: -90}}  # by host and ten minutes
    for at in range(500):
        for host in "ab":
            moves, ending = faults.get((host, at // 10), {}), f"{1714521600000 + 60_000 * at}\n"
            values = [random.normal(100, 1) + moves.get(number, 0) for number in range(40)]
            lines += [f'queue{{name="{host}{n}",host="{host}"}} {x:.2f} {ending}' for n, x in enumerate(values)]
            lines += [f'outage{{host="{host}"}} 1 {ending}'] * bool(moves)
    flags = ("--label", "outage", "--direction", "queue=up", "--report", "page.html", "--no-sweep")
    incident, summary = run("backtest", "-", *flags, stdin="".join(lines)).events
    assert (incident["labels"], summary["scrapes"]) == ({"host": "b"}, 1000)
    assert (summary["events_found"], summary["episodes"], summary["anomalies"]) == (1, 2, 20)
    with opened(browser, folder / "page.html") as page:
        page.locator("#incidents button").click()
        names = page.locator(".series figcaption").all_inner_texts()
        assert names[:2] == ['queue{name="b37"}', 'queue{name="b38"}']
        assert not any('"a' in name for name in names)
        _, high, values = page.evaluate(CHARTS)[1]["lines"]
        assert sum(value > 300 > edge for value, edge in zip(values, high, strict=True)) == 10
        assert page.locator("#fields-left-out span").inner_text() == str(40 - len(names))

        page.locator("#missed button").click()
        assert "Held back by --direction" in page.locator("#picked").inner_text()
        assert page.locator(".blamed figcaption").inner_text() == 'queue{name="a39"}'


def test_a_counter_of_a_host_is_a_rate_and_a_small_move_is_said_to_be_small(run, folder):
    sent = np.cumsum(60 * (np.random.default_rng(0).normal(100, 0.1, 500) + 9 * (np.arange(500) >= 490)))
    lines = [f'sent_bytes_total{{host="a"}} {total} {1714521600000 + 60_000 * at}' for at, total in enumerate(sent)]
    lines.append(f"outage 1 {1714521600000 + 60_000 * 493}")
    run("backtest", "-", "--label", "outage", "--report", "page", "--no-sweep", stdin="\n".join(lines))
    assert sections(folder / "page")[0]["fields"][0]["name"] == "sent_bytes_total (its rise per second)"
    run("backtest", "-", "--per-series", "--report", "other", "--no-sweep", stdin="\n".join(lines[:-1]))
    assert sections(folder / "other")[0]["fields"][0]["name"] == "value (its rise per second)"
    missed = re.search('id="missed".*?</section>', (folder / "page").read_text(), re.DOTALL)[0]
    advised = re.search(r"too small to matter. With (--\S+) (\S+), .*sent_bytes_total is 109 B/s", missed).groups()
    assert run("backtest", "-", "--label", "outage", *advised, stdin="\n".join(lines)).events[-1]["events_found"] == 1


def test_an_odd_cycle_is_drawn_over_its_nearest_normal_one(run, folder, browser):
    at, noise = np.arange(8000), np.random.default_rng(0).normal(0, 0.03, 8000)
    wave = np.sin(2 * np.pi * at / 50) * np.where(at // 50 == 140, 0.3, 1) + noise
    flags = ("--preset", "waveforms", "--report", "page.html", "--no-sweep")
    run("backtest", "-", *flags, stdin="x\n" + "\n".join(map(str, wave)))
    with opened(browser, folder / "page.html") as page:
        page.locator("#incidents button").last.click()
        assert "over the nearest normal one" in page.locator(".told figcaption").inner_text()
        normal, odd = page.evaluate("document.querySelector('.told .plot').data.slice(-2).map(trace => trace.y)")
        assert np.std(normal) == pytest.approx(0.7, abs=0.1)
        assert np.std(odd) < 0.8 * np.std(normal)
        _, overlay, signal = page.evaluate(CHARTS)
        assert overlay["range"][1] <= 50 < 6800 < signal["range"][0] < 7000


def test_a_sensor_that_is_blamed_is_outside_its_band_or_has_a_chart_of_the_reason(run, folder):
    random = np.random.default_rng(0)
    rows = random.normal(size=(3000, 1)) + random.normal(0, 0.1, (3000, 3))
    rows[1500:1540, 0] += 1  # only beside the others is that odd
    rows[2000:2040] += 8
    rows[2500:2600, 2] = rows[2499, 2]
    records = [dict(zip("abc", row, strict=True)) for row in rows.tolist()]
    flags = ("--preset", "sensors", "--report", "page", "--no-sweep")
    *incidents, _ = run("backtest", "-", *flags, stdin=table(records)).events
    buttons = re.findall(r'<button type="button" (data-section[^>]*)', (folder / "page").read_text())
    drawn = data(folder / "page")
    assert len(incidents) >= 3
    for incident, button in zip(incidents, buttons, strict=True):
        reason, told = incident["because"][0], re.search(r'data-reason="(\d+)', button)
        field = drawn["sections"][0]["fields"][int(re.search(r'data-lead="(\d+)', button)[1])]
        assert field["name"] == reason["feature"]
        if told:
            assert reason["aspect"] in drawn["reasons"][int(told[1])]["caption"]
        else:
            value, low, high = (numbers(field[name]) for name in ("value", "low", "high"))
            at = abs(value + field["offset"] - reason["value"]).argmin()
            assert not low[at] <= value[at] <= high[at]


@pytest.mark.slow
def test_a_million_rows_give_a_bounded_page_that_keeps_every_spike(run, folder):
    values = np.random.default_rng(0).normal(size=1_000_000).round(2)
    spikes = np.arange(20_011, len(values), 24_989)
    values[spikes] = 100 * (-1) ** np.arange(len(spikes))
    history = written("in", "value\n" + "\n".join(map(str, values.tolist())))
    run("backtest", history, "--algorithm", "ocsvm", "--budget", 8, "--report", "page", "--no-sweep")
    [section] = sections(folder / "page")
    lines, drawn = numbers(section["x"], "<f8"), numbers(section["fields"][0]["value"])
    assert (folder / "page").stat().st_size < LARGEST_PAGE
    assert (folder / "page").read_text().count('<td class="start">') == MOST_INCIDENTS
    assert (abs(drawn) > 50).sum() == len(spikes)
    largest = lines[abs(drawn) > 50][0]
    assert largest == spikes[0] + 2
    assert set(np.arange(largest - 10, largest + 10)) <= set(lines)


def test_many_keys_are_summed_up_and_the_noisiest_drawn(run, folder):
    hosts = range(MOST_KEYS + 4)
    records = [record for host in hosts for record in readings(300, range(290, 300 * (host == 62)), host=host)]
    flags = ("--key", "host", "--fields", "cpu", "--confirm", "3/3", "--report", "page", "--no-sweep")
    run("backtest", "-", *flags, stdin=table(records))
    titles = [section["title"] for section in sections(folder / "page")]
    assert (titles[:2], len(titles)) == (["All keys", "62: 1 page"], MOST_KEYS + 1)
    assert "4 more keys" in (folder / "page").read_text()


def test_a_counter_is_drawn_as_the_rate_that_its_band_is_about(run, folder):
    counts = 10**12 + np.cumsum(np.random.default_rng(0).poisson(600, 500))
    records = [{"time": 1714521600 + 60 * at, "bytes": count} for at, count in enumerate(counts.tolist())]
    run("backtest", "-", "--counters", "bytes", "--report", "page", "--no-sweep", stdin=table(records))
    [field] = sections(folder / "page")[0]["fields"]
    assert field["name"] == "bytes (its rise per second)"
    assert numbers(field["value"])[1:] + field["offset"] == pytest.approx(np.diff(counts) / 60, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("5\n", (), "ended during warm-up"),
        ("5\n" * 400, (), "There were none"),
        ("1\n2\n" * 200 + "1e308\n-1e308\nnan\n", (), "line 401"),
        ("time,x\n" + "soon,1\nlater,2\n" * 200 + "never,99\n", (), "By line of the input"),
        ("method\n" + "GET\n" * 2000 + "TRACE\n", ("--categories", "method"), "TRACE"),
    ],
    ids=["one row", "constant", "huge values", "unreadable times", "only a category"],
)
def test_odd_histories_still_give_a_page(run, folder, browser, text, flags, words):
    run("backtest", "-", *flags, "--report", "page.html", stdin=text)
    with opened(browser, folder / "page.html") as page:
        assert words in page.locator("main").inner_text()
        assert page.locator(".plot").count() == (1 if flags else 2)
