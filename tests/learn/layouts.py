"""Synthetic data in the layouts of the MIPI 2024 challenge and of the SID data set."""

import numpy as np

from tests.builders import NEUTRAL, make_frame, save_dng
from tests.learn.capture_sets import COLUMNS, HOT, make_clean_frame, make_noisy_frame, make_scene

BLACK = np.array([[512, 514], [516, 518]])
MATRIX = np.array([[1.6, -0.5, -0.1], [-0.2, 1.5, -0.3], [0.05, -0.55, 1.5]])


def split_planes(mosaic):
    return np.stack([mosaic[::2, ::2], mosaic[::2, 1::2], mosaic[1::2, 1::2], mosaic[1::2, ::2]])


def save_npz(pixels, path, **changes):
    path.parent.mkdir(parents=True, exist_ok=True)
    arrays = {"im": split_planes(pixels), "black_level": split_planes(BLACK), "white_level": np.array(16383)}
    np.savez(path, **arrays | {"wb": 1 / NEUTRAL[[0, 1, 2, 1]], "ccm": MATRIX} | changes)


def write_camera(directory, number=1, settings=((1, 75), (4, 30))):
    """One scene. Each setting is a gain, which the files do not state, and an exposure, which they do."""
    light, lines = make_scene(number), []
    save_npz(make_frame(scene=light, gain=0, black=BLACK).pixels, directory / "long/scene_3000.npz")
    for gain, exposure in settings:
        for take in range(2):
            noise = {"gain": gain, "read": 4 * gain, "seed": 100 * number + exposure + take}
            frame = make_frame(scene=light * exposure / 3000, black=BLACK, **noise)
            name = f"short/scene_{take}_{exposure}.npz"
            save_npz(np.rint(frame.pixels + gain / 2 * (COLUMNS + HOT)).astype(np.uint16), directory / name)
            lines.append(f"{name} long/scene_3000.npz\r\n")
    (directory / "train.txt").write_bytes("".join(lines).encode("utf-8-sig"))
    return directory


def write_sid(root, camera="Sony", layout="RGGB", count=2):
    clean, lines = f"./{camera}/long/00001_00_10s.dng", []
    save_dng(make_clean_frame(make_scene(1), layout=layout), root / clean)
    for take in range(count):
        noisy = f"./{camera}/short/00001_{take:02}_0.25s.dng"
        save_dng(make_noisy_frame(make_scene(1), take, 0, layout=layout), root / noisy)
        lines.append(f"{noisy} {clean} ISO200 F8\n")
    (list_path := root / f"{camera}_train_list.txt").write_text("".join(lines))
    return list_path
