"""Brings one stored model, as `Detector.export` gave it, from each format version to the next."""

from typing import Any


def model_1_to_2(model: dict[str, Any]) -> dict[str, Any]:
    return model
