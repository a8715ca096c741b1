"""The library's pages say what the code does."""

import ast
import doctest
import json
import re
from pathlib import Path

import pytest

import stream_ocsvm
from stream_ocsvm import SVDD, Monitor, MonitorSettings, OneClassEnsemble, OneClassSVM
from stream_ocsvm.config.settings import STRUCTURAL
from stream_ocsvm.records import TIME_NAMES
from tests.library.samples import calm, spike

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE, OUTPUT = ((DOCS / name).read_text(encoding="utf-8") for name in ("reference.md", "output.md"))


def blocks(text, language):
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def undocumented(names, page):
    return [name for name in names if not name.startswith("_") and not re.search(f"`{name}[`(]", page)]


@pytest.mark.parametrize(
    "page", [page.name for page in sorted(DOCS.glob("*.md")) if "```pycon" in page.read_text(encoding="utf-8")]
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "\n".join(blocks((DOCS / page).read_text(encoding="utf-8"), "pycon"))
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(source, {}, page, page, 0))
    assert result.attempted > result.failed == 0


@pytest.mark.parametrize("name", MonitorSettings.model_fields)
def test_the_reference_gives_each_setting_its_default_and_says_if_it_is_fixed(name):
    default, is_fixed = re.search(rf"^\| `{name}` \| `(.*?)` .*?\| (yes|no) \|", REFERENCE, re.MULTILINE).groups()
    assert ast.literal_eval(default) == MonitorSettings().model_dump(mode="json")[name]
    assert (is_fixed == "yes") == (name in STRUCTURAL)


def test_the_reference_names_all_that_is_public():
    estimators = {*dir(OneClassEnsemble), *dir(OneClassSVM), *dir(SVDD)} - {"clone", "mutate"}
    exported = set(stream_ocsvm.__all__) - {"TimeContext"}
    names = [*estimators, *exported, *dir(Monitor()), *dir(Monitor().process([]))]
    assert not undocumented(names, REFERENCE)
    assert not undocumented(TIME_NAMES, (DOCS / "records.md").read_text(encoding="utf-8"))


def test_the_output_page_has_every_field_of_every_line():
    records = [spike(), spike(cpu=5000.0), *calm(30)]
    outcome = Monitor().fit(calm(500)).process(records)
    alert, (opened, updated, closed) = outcome.events[0], outcome.incidents
    [example] = map(json.loads, blocks(OUTPUT, "json"))
    assert (list(example), list(example["because"][0])) == (list(alert), list(alert["because"][0]))
    assert not undocumented([*alert, *alert["because"][0], *opened, *updated, *closed], OUTPUT)
