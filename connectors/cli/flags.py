"""Derives the flags from the settings, so that a default or a help text is written in one place."""

from collections.abc import Collection
from dataclasses import asdict, field, make_dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import Group, Parameter

from stream_ocsvm.config import MonitorSettings, Parameters

from ..formats.settings import REPEATED, InputSettings
from ..http.settings import HttpSettings
from ..pipeline.settings import RunSettings, Settings, types_in
from ..sinks.settings import PagingSettings

INPUT = tuple(InputSettings.model_fields)
SCRAPING = tuple(name for name in INPUT if name.startswith("scrape"))
_POLLING = tuple(name for name in INPUT if name.startswith(("scrape", "every", "prometheus", "query", "backfill")))
PAGING = tuple(PagingSettings.model_fields)
HTTP = tuple(HttpSettings.model_fields)
_MODEL = ("algorithm", *Parameters.model_fields)
_SOLVER = ("nu", "kernel", "gamma", "degree", "coef0", "budget", "scale", "tol")
_SECTIONS = {
    Group("Running", sort_key=1): tuple(RunSettings.model_fields),
    Group("Fields and incidents", sort_key=2): tuple(n for n in MonitorSettings.model_fields if n not in _MODEL),
    Group("Input", sort_key=3): tuple(n for n in INPUT if n not in _POLLING),
    Group("Exporters and Prometheus", sort_key=3.5): _POLLING,
    Group("Paging and metrics", sort_key=4): PAGING + HTTP,
    Group("Learning", sort_key=5): tuple(n for n in _MODEL if n not in _SOLVER),
    Group("Solver (rarely needed)", sort_key=6): _SOLVER,
}
# Anyone on the machine can read a command line, so a token comes from a variable or a file.
_TOKENS = tuple(name for name in Settings.model_fields if name.endswith("_token"))


def _choices(annotation: Any) -> list[str]:
    return [choice for part in types_in(annotation) if get_origin(part) is Literal for choice in get_args(part)]


def _flag(name: str, group: Group, is_shown: bool) -> Any:
    """A flag only collects text. The settings convert and check it, as they do for variables and files."""
    setting = Settings.model_fields[name]
    default = ",".join(setting.default) if isinstance(setting.default, tuple) else setting.default
    is_switch = bool in (setting.annotation, *get_args(setting.annotation))
    is_list = get_origin(setting.annotation) in (tuple, dict)
    choices = [] if is_list else _choices(setting.annotation)
    parameter = Parameter(
        help=setting.description,
        group=group,
        show=is_shown,
        show_default=str(default).lower() if default else False,
        negative_iterable=(),
        json_list=False,
        metavar=None if is_switch else "A,B" if is_list and name not in REPEATED else "|".join(choices) or "VALUE",
    )
    return Annotated[(bool if is_switch else list[str] if is_list else str) | None, parameter]


def flags_without(*unused: str, shown: Collection[str] = Settings.model_fields) -> Any:
    """Return a dataclass with a field for each setting that a command uses, None unless its flag was given.

    Only those that are `shown` appear in the help.
    """
    fields = [
        (name, _flag(name, group, name in shown), field(default=None))
        for group, names in _SECTIONS.items()
        for name in names
        if name not in unused and name not in _TOKENS
    ]
    flags = make_dataclass("Flags", fields, kw_only=True, namespace={"__doc__": ""})
    flags.__module__ = __name__  # cyclopts does not look inside what seems to come from the standard library
    return Annotated[flags | None, Parameter(name="*")]


def settings_from(flags: Any) -> Settings:
    given = {name: value for name, value in (asdict(flags) if flags else {}).items() if value is not None}
    lists = {name: ",".join(value) for name, value in given.items() if isinstance(value, list) and name not in REPEATED}
    return Settings.checked(**given | lists)
