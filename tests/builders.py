"""Frames and RAW files for tests, generated synthetically."""

from dataclasses import replace

import numpy as np
import tifffile

from rawdenoise_gui.raw.frame import CaptureMetadata, Frame, repeat_cell

BAYER = ("RGGB", "BGGR", "GRBG", "GBRG")
LAYOUTS = (*BAYER, "xtrans", "mono", "linear", "cmyg")
XTRANS = ("GGRGGB", "GGBGGR", "BRGRBG", "GGBGGR", "GGRGGB", "RBGBRG")
XYZ_TO_RGB = np.array([[0.70, -0.15, -0.07], [-0.48, 1.25, 0.25], [-0.08, 0.16, 0.62]])
RGB_TO_GMCY = np.array([[0.0, 1.0, 0.0], [0.5, 0.0, 0.5], [0.0, 0.5, 0.5], [0.5, 0.5, 0.0]])
NEUTRAL = np.array([0.45, 1.0, 0.7])


def make_scene(height, width):
    """White-balanced linear RGB in 0..0.7: gradients, soft waves, a red disc and a dark square."""
    y, x = np.meshgrid(np.linspace(0, 1, height), np.linspace(0, 1, width), indexing="ij")
    scene = np.stack([0.04 + 0.4 * x, 0.06 + 0.25 * y + 0.15 * x, 0.35 - 0.3 * x * y], axis=-1)
    scene *= (1 + 0.2 * np.sin(23 * x + 5 * y) * np.cos(17 * y))[..., None]
    scene[(x - 0.3) ** 2 + (y - 0.35) ** 2 < 0.03] = (0.55, 0.12, 0.08)
    scene[(abs(x - 0.72) < 0.12) & (abs(y - 0.7) < 0.15)] = 0.015
    return scene


def make_frame(
    height=96, width=128, layout="RGGB", gain=4.0, read=6.0, black=512, white=16383, seed=0, scene=None, **metadata
):
    """A uint16 frame with variance `gain * signal + read**2`, or with no noise at all if `gain` is 0.

    `scene` is white-balanced linear light in 0..1: a number, (height, width) or (height, width, 3).
    `black` is a level or a repeating cell. `metadata` holds fields of `CaptureMetadata`.
    """
    scene = make_scene(height, width) if scene is None else np.asarray(scene, float)
    height, width = scene.shape[:2] if scene.ndim > 1 else (height, width)
    radiance = np.broadcast_to(scene[..., None] if scene.ndim == 2 else scene, (height, width, 3))
    colours, rows, neutral, matrix = "RGB", ("R",), NEUTRAL, XYZ_TO_RGB
    if layout == "mono":
        colours, rows, neutral, matrix, radiance = "W", ("W",), np.ones(1), None, radiance[..., 1:2]
    elif layout == "cmyg":
        colours, rows, neutral, matrix = "GMCY", ("GM", "YC"), RGB_TO_GMCY @ NEUTRAL, RGB_TO_GMCY @ XYZ_TO_RGB
        radiance = (radiance * NEUTRAL) @ RGB_TO_GMCY.T
    else:
        rows = {"xtrans": XTRANS, "quad": ("RRGG", "RRGG", "GGBB", "GGBB"), "linear": rows}.get(
            layout, (layout[:2], layout[2:])
        )
        radiance = radiance * NEUTRAL
    pattern = np.array([[colours.index(colour) for colour in row] for row in rows], np.uint8)
    cell = np.atleast_2d(np.asarray(black, np.float32))
    if layout == "linear":
        cell = np.atleast_3d(cell) * np.ones(3, np.float32)
    else:
        radiance = np.take_along_axis(radiance, repeat_cell(pattern, (height, width))[..., None], axis=2)[..., 0]
    signal = radiance * (white - cell.max())
    if gain:
        rng = np.random.default_rng(seed)
        signal = gain * rng.poisson(signal / gain) + rng.normal(0, read, signal.shape)
    pixels = np.rint(signal + repeat_cell(cell, signal.shape)).clip(0, white).astype(np.uint16)
    metadata = {"make": "Testcam", "model": "One", "iso": 3200, **metadata}
    frame = Frame(pixels, pattern, colours, cell, float(white), neutral.astype(np.float32), matrix)
    return replace(frame, metadata=CaptureMetadata(**metadata))


def make_dng(path, **frame_options):
    """`make_frame(**frame_options)` as a camera would store it: it reads back with the same pixels and levels."""
    return save_dng(make_frame(**frame_options), path)


def rationals(values, signed=False):
    """A tag's type and value, for `save_dng`."""
    return 10 if signed else 5, [n for value in np.ravel(values) for n in (round(value * 10000), 10000)]


def save_dng(frame, path, margins=(0, 0, 0, 0), tags=None, dtype=np.uint16, **options):
    """Writes a camera's DNG with tifffile, independently of the app's writer and with no scaling.

    `margins` are top, left, bottom and right. `tags` maps a tag to its type and value, or to None to leave it out.
    `options` go to tifffile.
    """
    top, left, bottom, right = margins
    height, width, samples = np.atleast_3d(frame.pixels).shape
    sensor = np.pad(frame.pixels, [(top, bottom), (left, right), (0, 0)][: frame.pixels.ndim], constant_values=7)
    metadata, planes = frame.metadata, np.array(["RGBCMYW".index(colour) for colour in frame.colours])
    is_mosaic, has_colour = frame.pattern.size > 1, frame.xyz_to_camera is not None
    all_tags = {
        271: metadata.make and (2, metadata.make.encode()),
        272: metadata.model and (2, metadata.model.encode()),
        274: (3, [frame.orientation]),
        33421: is_mosaic and (3, frame.pattern.shape),
        33422: is_mosaic and (1, planes[frame.pattern].ravel().tolist()),
        33434: metadata.seconds and (5, [round(metadata.seconds * 1e6), 1_000_000]),
        33437: metadata.aperture and rationals(metadata.aperture),
        34855: metadata.iso and (3 if metadata.iso < 65536 else 4, [metadata.iso]),
        36867: metadata.taken and (2, metadata.taken),
        42036: metadata.lens and (2, metadata.lens.encode()),
        50706: (1, [1, 4, 0, 0]),
        50708: (2, f"{metadata.make} {metadata.model}".encode()),
        50710: is_mosaic and (1, planes.tolist()),
        50713: (3, frame.black.shape[:2]),
        50714: rationals(frame.black.astype(float)),
        50717: (4, [round(frame.white)] * samples),
        50719: frame.crop and (4, [frame.crop.left, frame.crop.top]),
        50720: frame.crop and (4, [frame.crop.width, frame.crop.height]),
        50721: has_colour and rationals(frame.xyz_to_camera, signed=True),
        50728: has_colour and rationals(frame.neutral),
        50730: rationals(frame.baseline_exposure, signed=True),
        50735: metadata.serial and (2, metadata.serial),
        50778: has_colour and (3, [21]),
        50829: (4, [top, left, top + height, left + width]),
        **(tags or {}),
    }
    extra = [(tag, f[0], len(f[1]) // (2 if f[0] in (5, 10) else 1), f[1], True) for tag, f in all_tags.items() if f]
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path, byteorder=options.pop("byteorder", "<")) as tiff:
        # tifffile assumes one sample for LinearRaw, so such images are written as CFA or RGB and relabelled below.
        photometric = 32803 if samples == 1 else 2
        tiff.write(sensor.astype(dtype), photometric=photometric, extratags=extra, metadata=None, **options)
    if not is_mosaic:
        with tifffile.TiffFile(path, mode="r+") as tiff:
            tiff.pages[0].tags[262].overwrite(34892)
    return path
