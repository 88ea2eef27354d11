"""Procedural images with the fine, regular and hard-edged detail that photos have little of."""

import numpy as np
from PIL import Image, ImageDraw

SIZE = 384


def generate_textures(count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return `count` uint8 sRGB images of shape (SIZE, SIZE, 3)."""
    return [(_draw_dead_leaves, _draw_fibres, _draw_weave)[index % 3](rng) for index in range(count)]


def _sample_palette(rng: np.random.Generator, count: int) -> np.ndarray:
    """Return (count, 3) uint8 colours that vary more in brightness than in hue, like one material's."""
    brightness = rng.uniform(0.8 - 0.7 * rng.random(), 1.2, (count, 1))
    colours = rng.uniform(60, 200) * brightness + rng.normal(0, 20, 3) + rng.normal(0, rng.uniform(2, 25), (count, 3))
    return colours.clip(0, 255).astype(np.uint8)


def _draw_dead_leaves(rng: np.random.Generator) -> np.ndarray:
    image = Image.new("RGB", (2 * SIZE, 2 * SIZE), "gray")
    draw = ImageDraw.Draw(image)
    radii = rng.uniform(3, 8) / np.sqrt(rng.uniform(1e-3, 1, 4000))
    corners = rng.choice([3, 4, 12], (4000, 1))
    angles = 2 * np.pi * (rng.random((4000, 1)) + np.arange(12) * corners // 12 / corners)
    outlines = rng.uniform(0, 2 * SIZE, (4000, 1, 2)) + radii[:, None, None] * np.dstack(
        [np.cos(angles), np.sin(angles)]
    )
    for outline, colour in zip(outlines.reshape(4000, -1).tolist(), _sample_palette(rng, 4000).tolist(), strict=True):
        draw.polygon(outline, tuple(colour))
    return np.array(image.reduce(2))


def _draw_fibres(rng: np.random.Generator) -> np.ndarray:
    colours = _sample_palette(rng, int(rng.integers(100, 2500)))
    image = Image.new("RGB", (3 * SIZE, 3 * SIZE), tuple(colours[0] // 2))
    draw = ImageDraw.Draw(image)
    direction, angle_sigma = rng.uniform(0, np.pi), rng.uniform(0.05, 1) ** 2
    count = len(colours)
    angles = rng.normal(direction, angle_sigma, (count, 1)) + rng.normal(0, 0.06, (count, 16)).cumsum(1)
    lines = rng.uniform(-100, 3 * SIZE, (count, 1, 2)) + 20 * np.dstack([np.cos(angles), np.sin(angles)]).cumsum(1)
    for line, colour, width in zip(
        lines.reshape(count, -1).tolist(), colours.tolist(), rng.integers(2, 9, count), strict=True
    ):
        draw.line(line, tuple(colour), int(width))
    return np.array(image.reduce(3))


def _draw_weave(rng: np.random.Generator) -> np.ndarray:
    y, x = np.mgrid[:SIZE, :SIZE].astype(float)
    y, x = (axis + rng.uniform(0, 8) * np.sin(other / rng.uniform(20, 90)) for axis, other in ((y, x), (x, y)))
    angle, period = rng.uniform(0, np.pi), np.exp(rng.uniform(np.log(4), np.log(24)))
    warp, weft = (np.sin((x * np.cos(a) + y * np.sin(a)) * 2 * np.pi / period) for a in (angle, angle + np.pi / 2))
    weight = 0.5 + 0.5 * np.tanh(rng.uniform(0.5, 3) * (warp + rng.random() * weft))[..., None]
    first, second = _sample_palette(rng, 2)
    return (first * weight + second * (1 - weight)).astype(np.uint8)
