"""Brings one key's stored time context from each format version to the next."""

from typing import Any


def context_1_to_2(context: dict[str, Any]) -> dict[str, Any]:
    return {"past": context, "forecaster": None}


def context_2_to_3(context: dict[str, Any]) -> dict[str, Any]:
    return context
