"""The report as a browser shows it."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from stream_ocsvm_connectors.backtest.report import MOST_INCIDENTS, MOST_KEYS

from tests.connectors.samples import json_lines, readings, table, written

NAME = '<img src=x onerror="document.title=1"> $\\alpha$ {{ 7 * 7 }}'
KEY = "</td><script>document.title=2</script>"


def charts(html):
    return [ElementTree.fromstring(base64.b64decode(svg)) for svg in re.findall(r"svg\+xml;base64,([^\"]+)", html)]


def test_a_browser_shows_it_all_with_no_network_and_names_stay_text(run, folder, program):
    spikes = range(350, 360)
    records = [
        {"time": record["time"], NAME: record["cpu"], "load": record["load"], "host": KEY, "bad": number in spikes}
        for number, record in enumerate(readings(500, spikes), 1)
    ]
    flags = ("--key", "host", "--label", "bad", "--confirm", "3/3", "--report", "report.html")
    run("backtest", written("<b>in.jsonl", json_lines(records)), *flags)
    address, requests, errors = (folder / "report.html").as_uri(), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium-browser", "google-chrome"))
        page = browser.new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address)

        assert (requests, errors) == ([address], [])
        assert page.title() == "Backtest of <b>in.jsonl"
        assert page.locator("script, b").count() == 0
        assert page.locator(".series figcaption").all_inner_texts() == [NAME, "load"]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True] * 3
        assert page.locator("dt:text-is('Recall') + dd").inner_text() == "100%"
        assert page.locator("#rates tbody tr").count() == 5
        assert "0.001 (this run)" in page.locator("#rates [aria-current]").inner_text()
        started, key, lasted, alerts, _, outcome, why = page.locator("#incidents tbody td").all_inner_texts()
        assert (started.split()[0], key, lasted, alerts) == ("2024-05-01T05:49:00", KEY, "9 min", "10")
        assert outcome == "recovered"
        assert why.startswith(f"{NAME} is 2")
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_million_rows_give_a_small_page_that_keeps_every_spike(run, folder):
    values = np.random.default_rng(0).normal(size=1_000_000).round(2)
    spikes = np.arange(20_011, len(values), 24_989)
    values[spikes] = 100 * (-1) ** np.arange(len(spikes))
    run("backtest", written("in", "value\n" + "\n".join(map(str, values.tolist()))), "--budget", 8, "--report", "page")
    html = (folder / "page").read_text()
    assert len(html) < 2_000_000
    decision, series = charts(html)
    heights = np.array(re.findall(r"[ML] \S+ (\S+)", series.find(".//*[@id='series']/*").get("d")), float)
    assert (abs(heights - np.median(heights)) > np.ptp(heights) / 4).sum() == len(spikes)
    assert len(series.find(".//*[@id='incident']")) > 0
    assert decision.find(".//*[@id='zero']") is not None
    assert html.count('<td class="start">') <= MOST_INCIDENTS


def test_many_keys_are_summed_up_and_the_noisiest_drawn(run, folder):
    records = [record for host in range(12) for record in readings(300, range(290, 300 * (host == 7)), host=host)]
    run("backtest", "-", "--key", "host", "--fields", "cpu", "--report", "page", stdin=table(records))
    html = (folder / "page").read_text()
    assert re.findall("<h3>([^:<]*)", html)[:2] == ["All keys", "host = 7"]
    assert f"{12 - MOST_KEYS} more keys" in html


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("5\n", "ended during warm-up"),
        ("5\n" * 400, "There were none"),
        ("1\n2\n" * 200 + "1e308\n-1e308\nnan\n", "line 401"),
        ("time,x\n" + "soon,1\nlater,2\n" * 200 + "never,99\n", "By line of the input"),
    ],
    ids=["one row", "constant", "huge values", "unreadable times"],
)
def test_odd_histories_still_give_a_page(run, folder, text, words):
    run("backtest", "-", "--report", "page", stdin=text)
    html = (folder / "page").read_text()
    assert words in html
    assert len(charts(html)) == 2
