"""Choosing which files of a large album are read, and which captures are ordinary photos."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rawdenoise_gui.batch.sources import find_sources
from rawdenoise_gui.learn.pairs.capture_set import MIN_BURST_SIZE
from rawdenoise_gui.learn.pairs.captures import Capture, Role, group_by_scene
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import CaptureMetadata
from rawdenoise_gui.raw.metadata import read_capture_metadata

MAX_FILES = 100  # that are all decoded; more are sampled
MAX_METADATA_READS = 600
SAMPLE_SIZE = 32  # photos
MIN_SCENES = 6  # different ones, within one stop of ISO
MAX_STOPS = 3


class Selection(NamedTuple):
    paths: list[Path]
    sampled: frozenset[Path]  # those of `paths` that stand for a larger album
    skipped_count: int


def select_files(inputs: Sequence[Path], progress: Progress) -> Selection:
    """Find the RAW files in `inputs`, and sample the largest groups until at most `MAX_FILES` remain.

    Each directory is a group, and so are all single files together. So a tripod shoot beside an album stays whole.
    """
    directories, seen = [path for path in inputs if path.is_dir()], set[Path]()
    groups = []
    for paths in (*([directory] for directory in directories), [path for path in inputs if path not in directories]):
        found = {source.path.resolve(): source.path for source in find_sources(paths)}
        groups.append([path for key, path in found.items() if key not in seen])
        seen |= found.keys()
    sampled = set[Path]()
    while sum(map(len, groups)) > MAX_FILES:
        if max(map(len, groups)) <= SAMPLE_SIZE:
            groups = [list(chain(*groups))]
        largest = max(groups, key=len)
        largest[:] = _sample_files(largest, progress)
        sampled.update(largest)
    paths = list(chain(*groups))
    return Selection(paths, frozenset(sampled.intersection(paths)), len(seen) - len(paths))


def mark_ordinary(captures: Sequence[Capture], sampled: Collection[Path] = ()) -> list[Capture]:
    """Give `Role.ORDINARY` to the `sampled` captures, and to the scenes without a clean frame if there are many.

    Beside enough ordinary photos, a few bursts stay bursts.
    """
    scenes = group_by_scene(each for each in captures if each.role in (Role.CLEAN, Role.NOISY))
    unpaired = [scene for scene in scenes if len({each.role for each in scene}) == 1]
    singles = [scene for scene in unpaired if len(scene) < MIN_BURST_SIZE]
    ordinary = {each for each in chain(*scenes) if each.path in sampled}
    if ordinary or len(unpaired) >= MIN_SCENES:
        has_album = bool(ordinary) or len(singles) >= MIN_SCENES
        ordinary.update(*(singles if has_album and len(unpaired) - len(singles) < MIN_SCENES else unpaired))
        # A single black frame among photos may as well be a very dark photo.
        darks = [each for each in captures if each.role is Role.DARK]
        counts = Counter((each.metadata.iso, each.metadata.seconds) for each in darks)
        ordinary.update(each for each in darks if counts[each.metadata.iso, each.metadata.seconds] == 1)
    return [replace(each, role=Role.ORDINARY, scene=None) if each in ordinary else each for each in captures]


def group_by_stop[T](items: Sequence[T], get_iso: Callable[[T], int | None]) -> list[list[T]]:
    """Group `items` within half a stop of the commonest ISO, and so on. Each group starts with those at that ISO."""
    groups, remaining = [], list(items)
    while remaining:
        counts = Counter(get_iso(item) or 0 for item in remaining)
        centre = max(counts, key=lambda iso: (counts[iso], iso))
        distances = [abs(math.log2(((get_iso(item) or 0) + 1) / (centre + 1))) for item in remaining]
        near = sorted((index for index, each in enumerate(distances) if each <= 0.5), key=distances.__getitem__)
        groups.append([remaining[index] for index in near])
        remaining = [item for item, distance in zip(remaining, distances, strict=True) if distance > 0.5]
    return groups


def sample_by_iso[T](items: Sequence[T], get_iso: Callable[[T], int | None]) -> list[list[T]]:
    """Return at most `SAMPLE_SIZE` of `items`, grouped as by `group_by_stop`, favouring high and common ISOs."""
    groups = group_by_stop(items, get_iso)
    groups = [group for group in groups if len(group) >= MIN_SCENES] or groups
    groups = sorted(groups, key=lambda group: -(get_iso(group[0]) or 0) * len(group) ** 0.5)[:MAX_STOPS]
    quotas, remaining = {}, SAMPLE_SIZE
    for rank, index in enumerate(sorted(range(len(groups)), key=lambda index: len(groups[index]))):
        quotas[index] = min(len(groups[index]), remaining // (len(groups) - rank))
        remaining -= quotas[index]
    samples = []
    for index, group in enumerate(groups):
        central = _spread([item for item in group if get_iso(item) == get_iso(group[0])], quotas[index])
        others = [item for item in group if get_iso(item) != get_iso(group[0])]
        samples.append(central + _spread(others, quotas[index] - len(central)))
    return samples


def _sample_files(paths: list[Path], progress: Progress) -> list[Path]:
    """Return a sample of the commonest camera body's files, in the order of `paths`."""
    metadata: dict[Path, CaptureMetadata] = {}
    for path in _spread(paths, MAX_METADATA_READS):
        progress.report(len(metadata) / min(len(paths), MAX_METADATA_READS))
        metadata[path] = read_capture_metadata(path)
    bodies = {path: (each.make, each.model, each.serial) for path, each in metadata.items()}
    ((body, _),) = Counter(bodies.values()).most_common(1)
    sample = set(chain(*sample_by_iso([path for path in bodies if bodies[path] == body], lambda it: metadata[it].iso)))
    return [path for path in paths if path in sample]


def _spread[T](items: Sequence[T], count: int) -> list[T]:
    """Return `count` items, one from each of as many equal runs, because neighbours often show the same scene."""
    if count >= len(items) or not count:
        return list(items[:count])
    rng = np.random.default_rng(0)
    return [items[int(rng.choice(run))] for run in np.array_split(np.arange(len(items)), count)]
