"""The data of the MIPI 2024 few-shot denoising challenge: its directories, its .npz files and its simple ISP."""

import math
import os
import re
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
lazy from skimage.color import rgb2xyz

from rawdenoise_gui.batch.sources import find_sources, search_directory
from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.noise_estimate import estimate_noise
from rawdenoise_gui.isp.demosaic import normalise_pixels
from rawdenoise_gui.learn.pairs.pair_list import PairPaths, find_entry, read_pair_list
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.noise.white_noise import fit_white_noise
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame

LIST_NAME = "train.txt"
MAKE = "MIPI 2024"
DEFAULT_CLEAN_EXPOSURE = 3000.0  # used if the clean file's name states none
MIN_PLANE_SIZE = 16
_KEYS = ("im", "black_level", "white_level", "wb", "ccm")
_PLANE_OFFSETS = ((0, 0), (0, 1), (1, 1), (1, 0))  # of the planes R, G1, B and G2 in the mosaic's cell


@dataclass(frozen=True, eq=False)
class ChallengeFile:
    frame: Frame
    white_balance: np.ndarray  # for each plane
    matrix: np.ndarray  # from balanced camera colours to sRGB

    def render_srgb(self, frame: Frame, gain: float) -> np.ndarray:
        """Develop a frame of this scene with the challenge's ISP, to (height / 2, width / 2, 3) uint8."""
        mosaic = np.minimum(normalise_pixels(frame) * np.float32(gain), 1)
        planes = np.stack([mosaic[y::2, x::2] for y, x in _PLANE_OFFSETS], 2)
        red, green, blue, other_green = np.moveaxis((planes * self.white_balance).clip(0, 1), 2, 0)
        linear = np.stack([red, (green + other_green) / 2, blue], 2) @ self.matrix.T
        return (linear.clip(0, 1) ** (1 / 2.2) * 255).astype(np.uint8)


@dataclass(frozen=True)
class ChallengeCamera:
    name: str  # the directory's name, which is the only camera identifier
    pairs: list[PairPaths]

    def read_file(self, path: Path) -> ChallengeFile:
        return _read_npz(path, CaptureMetadata(MAKE, self.name))

    def read_noisy_frame(self, path: Path) -> tuple[Frame, NoiseProfile]:
        """The files mix ISOs and state none, so derive one for calibration from the read noise, in whole stops."""
        frame = self.read_file(path).frame
        profile = estimate_noise(frame)
        stops = round(math.log2(max(float(fit_white_noise(frame).read_noise.mean()) / frame.value_range * 2**14, 1)))
        return replace(frame, metadata=replace(frame.metadata, iso=100 * 2**stops)), profile


def find_cameras(directory: Path) -> list[ChallengeCamera]:
    """`directory` is one camera's or their parent. Return [] if it is not in the challenge's layout."""
    is_camera = _is_camera_directory(directory)
    cameras = []
    for candidate in [directory] if is_camera else filter(_is_camera_directory, sorted(directory.glob("[!._]*"))):
        if not (list_path := find_entry(candidate, LIST_NAME)):
            raise UserError(f"{candidate} has no {LIST_NAME} to name each noisy file's clean one")
        name = Path(os.path.abspath(candidate)).name  # noqa: PTH100 - a link keeps its own name
        cameras.append(ChallengeCamera(name.capitalize(), read_pair_list(list_path)))
    if not cameras and any(search_directory(directory, _is_npz)) and not find_sources([directory]):
        raise UserError(f"for .npz files, give the directory with {LIST_NAME} and short, or its parent")
    return cameras


def parse_gain(pair: PairPaths) -> float:
    """Return the clean frame's exposure divided by the noisy frame's, from the numbers that end their names."""
    noisy, clean = (re.search(r"_(\d+(\.\d+)?)$", path.stem) for path in pair)
    hint = "each line of the list names the noisy file first"
    if not noisy or not float(noisy[1]):
        raise UserError(f"its name does not end in its exposure, as in scene_30.npz ({hint})")
    gain = (float(clean[1]) if clean and float(clean[1]) else DEFAULT_CLEAN_EXPOSURE) / float(noisy[1])
    if gain < 1:
        raise UserError(f"by the number that ends each name, it was exposed for longer than {pair.clean.name} ({hint})")
    return gain


def _is_camera_directory(directory: Path) -> bool:
    short = find_entry(directory, "short")
    return short is not None and any(map(_is_npz, short.glob("*")))


def _is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _read_npz(path: Path, metadata: CaptureMetadata) -> ChallengeFile:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            planes, *parameters = (archive[key] for key in _KEYS)
        black, white, white_balance = (np.broadcast_to(each.astype(np.float32).ravel(), 4) for each in parameters[:3])
        matrix = parameters[3].astype(np.float32).reshape(3, 3)
        xyz_to_camera = np.linalg.inv(rgb2xyz(np.eye(3)).T @ matrix)
        finite = all(np.isfinite(values).all() for values in (planes, black, white, white_balance, matrix))
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror or error}") from error
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise UserError(f"is damaged, or is not an archive of the plain arrays {', '.join(_KEYS)}") from error
    if planes.ndim != 3 or len(planes) != 4 or min(planes.shape[1:]) < MIN_PLANE_SIZE:
        raise UserError(f"its im is {planes.shape}, not four planes of at least {MIN_PLANE_SIZE} pixels a side")
    if not (finite and black.max() < white.min() and white_balance.min() > 0):
        raise UserError("expected finite values, black_level below white_level, and positive wb")
    if np.ptp(white):  # Rescale the planes, because a `Frame` has one white level.
        planes = (planes - black[:, None, None]) * ((white.max() - black) / (white - black))[:, None, None]
        planes += black[:, None, None]
    dtype = np.uint16 if planes.dtype == np.uint16 else np.float32
    pixels, cell = np.empty(np.multiply(planes.shape[1:], 2), dtype), np.empty((2, 2), np.float32)
    for (y, x), plane, level in zip(_PLANE_OFFSETS, planes, black, strict=True):
        pixels[y::2, x::2], cell[y, x] = plane, level
    pattern, neutral = np.array([[0, 1], [1, 2]], np.uint8), white_balance[:3].min() / white_balance[:3]
    frame = Frame(pixels, pattern, "RGB", cell, float(white.max()), neutral, xyz_to_camera, metadata=metadata)
    return ChallengeFile(frame, white_balance, matrix)
