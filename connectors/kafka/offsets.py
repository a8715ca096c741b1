"""Chooses the offset to go on from: for a new owner, and when the next record is gone."""

import logging

from kafka import KafkaConsumer
from kafka.structs import OffsetAndMetadata, TopicPartition

from .client_options import CONSUMER
from .layout import Manifest, Pointer
from .partition import label
from .progress import Progress
from .settings import KafkaSettings

log = logging.getLogger(__name__)


def _at(offset: int) -> Progress:
    return Progress(offset, silent_until=offset, replay_from=offset)


def _replaying(start: int, pointer: Pointer) -> Progress:
    return Progress(start, silent_until=pointer.offset, replay_from=start, paged_until=pointer.paged_until)


class Offsets:
    """It has a client of its own, since the group's would ask behind a fetch that waits for records."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings, self._client = settings, KafkaConsumer(**settings.reader_options())

    def close(self) -> None:
        self._client.close()

    def ends(self, sources: list[TopicPartition]) -> dict[TopicPartition, int]:
        return self._client.end_offsets(sources) if sources else {}

    def _earliest(self, source: TopicPartition) -> int:
        return self._client.beginning_offsets([source])[source]

    def _latest(self, source: TopicPartition) -> int:
        return self.ends([source])[source]

    def start(
        self,
        source: TopicPartition,
        topic_id: str | None,
        commit: OffsetAndMetadata | None,
        manifest: Manifest | None,
        has_models: bool,
    ) -> Progress:
        """`has_models` says whether those of the manifest were loaded."""
        name, pointer = label(source), Pointer.in_commit(commit)
        if commit and not pointer:
            if manifest and has_models:
                log.warning(
                    "%s: the group's offset was reset to %d. Keeping the %d models learned up to offset %d, "
                    "and going on from %d.",
                    name, commit.offset, len(manifest.models), manifest.offset, commit.offset,
                )  # fmt: skip
                return _at(commit.offset)
        elif manifest and topic_id and manifest.topic_id not in (None, topic_id):
            offset = self._earliest(source)
            log.warning(
                "%s: the topic was deleted and created anew. Keeping the models and going on from its start, %d; "
                "ids from there on may have been used before.",
                name, offset,
            )  # fmt: skip
            return _at(offset)
        elif manifest and has_models:
            return self._from_snapshot(name, pointer, manifest)
        elif pointer and pointer.replay_from is not None:
            log.info(
                "%s: no snapshot yet; replaying silently from %d to %d.", name, pointer.replay_from, pointer.offset
            )
            return _replaying(pointer.replay_from, pointer)
        elif pointer and manifest and manifest.is_blank:
            return _replaying(manifest.offset, pointer)
        return self._without_models(source, commit)

    @staticmethod
    def _from_snapshot(name: str, pointer: Pointer | None, manifest: Manifest) -> Progress:
        if pointer:
            log.info(
                "%s: loaded %d models at offset %d; replaying silently up to %d.",
                name, len(manifest.models), manifest.offset, pointer.offset,
            )  # fmt: skip
            return _replaying(manifest.offset, pointer)
        log.warning(
            "%s: the group's offset has expired or was deleted. Going on from the snapshot at offset %d, "
            "with its %d models; alerts after it may repeat.",
            name, manifest.offset, len(manifest.models),
        )  # fmt: skip
        return _at(manifest.offset)

    def _without_models(self, source: TopicPartition, commit: OffsetAndMetadata | None) -> Progress:
        if commit:
            log.info("%s: no stored models; starting at the group's offset, %d.", label(source), commit.offset)
            return _at(commit.offset)
        start = CONSUMER.value("auto_offset_reset", self._settings.consumer)
        offset = self._earliest(source) if start == "earliest" else self._latest(source)
        log.info("%s: new to this group; starting at the %s offset, %d.", label(source), start, offset)
        return _at(offset)

    def bridge_gap(self, source: TopicPartition, progress: Progress, divergence: int | None = None) -> None:
        """Move a partition whose next record is gone to the nearest that is not, keeping its models."""
        position, earliest = progress.position, self._earliest(source)
        if position < earliest:
            log.warning(
                "%s: offsets %d to %d are out of retention, and %d of them were never judged. Keeping the models "
                "and going on from %d. Raise the topic's retention to outlast such a pause.",
                label(source), position, earliest - 1, max(0, earliest - max(position, progress.silent_until)),
                earliest,
            )  # fmt: skip
            progress.jump_to(earliest)
        elif divergence is not None or position > self._latest(source):
            offset = earliest if divergence is None else divergence
            log.warning(
                "%s: the log no longer reaches offset %d, so it was truncated or created anew. Keeping the models "
                "and going on from %d; ids from there on may have been used before.",
                label(source), position, offset,
            )  # fmt: skip
            progress.jump_to(offset)
