"""The user's corrections to sorted captures, and the groups in which they are displayed."""

from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import count
from pathlib import Path

from rawdenoise_gui.learn.pairs.captures import Capture, Role

SCENE_ROLES = (Role.CLEAN, Role.NOISY)


def list_scenes(captures: Sequence[Capture]) -> list[int]:
    return sorted({capture.scene for capture in captures if capture.scene and capture.role in SCENE_ROLES})


def get_next_scene(captures: Sequence[Capture]) -> int:
    return max((capture.scene or 0 for capture in captures), default=0) + 1


def correct_capture(capture: Capture, role: Role | None, scene: int | None, default_scene: int) -> Capture:
    """A `role` or `scene` of None is unchanged. An unused capture keeps its scene, in case it is used again."""
    if scene and capture.role not in SCENE_ROLES:
        role = role or Role.NOISY
    role = role or capture.role
    return replace(capture, role=role, scene=scene or capture.scene or (default_scene if role in SCENE_ROLES else None))


def merge_corrections(resorted: list[Capture], earlier: Sequence[Capture], corrected: Set[Path]) -> list[Capture]:
    """Return `resorted`, with the scene numbers of `earlier`, and its captures at `corrected`."""
    known = {capture.path: capture for capture in earlier}
    numbers: dict[int, int] = {}
    for capture in sorted(resorted, key=lambda capture: capture.path in corrected):
        if capture.scene and capture.path in known and (number := known[capture.path].scene):
            numbers.setdefault(capture.scene, number)
    unnumbered = [scene for scene in list_scenes(resorted) if scene not in numbers]
    numbers |= dict(zip(unnumbered, count(get_next_scene(earlier))))
    return [
        known[capture.path]
        if capture.path in corrected and not capture.problem
        else replace(capture, scene=numbers.get(capture.scene or 0))
        for capture in resorted
    ]


def group_captures(captures: Sequence[Capture]) -> list[tuple[str, list[Capture]]]:
    """Return headings and their captures: each scene with its clean frames first, then the other roles."""

    def filter_captures(role: Role, scene: int | None = None) -> list[Capture]:
        members = (capture for capture in captures if capture.role is role and scene in (None, capture.scene))
        return sorted(members, key=lambda capture: capture.path)

    result = []
    for scene in list_scenes(captures):
        clean, noisy = filter_captures(Role.CLEAN, scene), filter_captures(Role.NOISY, scene)
        result.append((f"Scene {scene}: {len(clean) or 'no'} clean, {len(noisy) or 'no'} noisy", clean + noisy))
    result.append(("Ordinary photos", filter_captures(Role.ORDINARY)))
    result.append(("Lens cap on, brightened to show the sensor's pattern", filter_captures(Role.DARK)))
    result.append(("Not used", filter_captures(Role.UNUSED)))
    return [(heading, members) for heading, members in result if members]
