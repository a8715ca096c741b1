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
def opened(browser, path):
    """The page may fetch nothing and raise no error. The reader's zone must not move its times."""
    requests, errors = [], []
    with browser.new_page(offline=True, timezone_id="Asia/Tokyo") as page:
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(path.as_uri())
        page.locator(".plot .main-svg").first.wait_for()
        yield page
    assert (requests, errors) == ([path.as_uri()], [])


def sections(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text())[1])["sections"]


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
        assert (started.split()[0], key, lasted, alerts) == ("2024-05-01T05:49:00", KEY, "9 min", "10")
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
