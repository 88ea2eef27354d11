"""Camera names and colour matrices, where LibRaw's tables end."""

import re
from functools import cache
from itertools import accumulate

import numpy as np

from rawdenoise_gui.raw.libraw import list_supported_cameras

# XYZ to camera under D65, times 10000, for bodies that LibRaw 0.22 lacks or matches to an older one by prefix. These
# are the values of Adobe's DNG Converter, as published by the LibRaw, dnglab and rawspeed projects. Among equally
# near relatives, the first is used.
_MATRICES = {
    "Canon": {
        "EOS R6 Mark III": (8309, -1786, -1095, -4851, 12736, 2353, -956, 1911, 5534),
        "EOS C50": (8309, -1786, -1095, -4851, 12736, 2353, -956, 1911, 5534),
        "EOS R50 V": (9089, -1810, -1209, -4294, 12116, 2454, -498, 1862, 4923),
        "PowerShot V1": (12600, -4747, -2027, -6110, 15868, -29, 110, 479, 6011),
    },
    "Fujifilm": {
        "X-E5": (11809, -5358, -1141, -4248, 12164, 2343, -514, 1097, 5848),
        "X-T30 III": (12836, -5909, -1032, -3087, 11132, 2236, -35, 872, 5330),
        "GFX 100RF": (12806, -5779, -1110, -3546, 11507, 2318, -177, 996, 5715),
    },
    "Nikon": {
        "ZR": (11206, -4286, -941, -4879, 12847, 2251, -745, 1654, 7374),
        "Z5_2": (9874, -3784, -823, -4728, 12673, 2286, -648, 1513, 6375),
        "Z50_2": (11640, -4829, -1079, -5107, 13006, 2325, -972, 1711, 7380),
    },
    "Olympus": {
        "OM-3": (9090, -3591, -756, -3252, 11396, 2109, -318, 1059, 5606),
        "OM-1 Mark II": (9090, -3591, -756, -3252, 11396, 2109, -318, 1059, 5606),
        "OM-5 Mark II": (12008, -5230, -1123, -2265, 10496, 2046, 69, 734, 4938),
    },
    "Panasonic": {
        "DC-S1M2": (10730, -4442, -922, -4478, 12504, 2199, -380, 1198, 6039),
        "DC-S1M2ES": (11333, -4794, -1062, -3912, 12027, 2115, 42, 784, 5904),
        "DC-S1RM2": (9941, -4056, -871, -3745, 11604, 2433, -254, 1132, 5526),
        "DC-TZ99": (12194, -5340, -1329, -3035, 11394, 1858, -50, 1418, 5219),
        "DC-ZS99": (12194, -5340, -1329, -3035, 11394, 1858, -50, 1418, 5219),
    },
    "Pentax": {"K-3 Mark III": (9251, -3817, -1069, -4627, 12667, 2175, -798, 1660, 5633)},
    "Sony": {
        "ILCE-7M5": (9089, -3577, -787, -3563, 11326, 2557, -114, 928, 5904),
        "ILCE-7RM6": (11765, -5595, -1192, -3689, 11507, 2485, 51, 681, 5731),
        "ILCE-1M2": (10058, -4074, -932, -4777, 12731, 2274, -544, 1282, 6102),
        "DSC-RX1RM3": (9034, -3490, -777, -4004, 11841, 2448, -484, 1352, 5552),
    },
}
# LibRaw has their matrices, but lists them under another spelling or not at all.
_UNLISTED_CAMERAS = (
    *("Canon EOS C500", "Canon PowerShot Pro90", "Fujifilm IS Pro", "Fujifilm X-M5", "Panasonic DMC-GF8"),
    *("Pentax K-5 II s", "Sony DSC-RX100M5A", "Sony ILME-FX3", "Sony ILME-FX30"),
)
_ROMAN_NUMERALS = ("II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
# From LibRaw's normalised name to the UniqueCameraModel of Adobe's profiles.
_ADOBE_SPELLINGS = (
    (r"^Olympus (OM-|TG-7)", r"OM Digital Solutions \1"),
    (r"(\w)Mark ?([IV]+)", r"\1 Mark \2"),
    (r"^(Canon .*) DIGITAL$", r"\1"),
    (r"^(Canon .*)m([2-9])$", lambda match: f"{match[1]} Mark {_ROMAN_NUMERALS[int(match[2]) - 2]}"),
    (r"^Nikon Z ?(\d+)_(\d)", r"Nikon Z \1 \2"),
    (r"^Nikon COOLPIX", "Nikon Coolpix"),
    (r"^Fujifilm GFX(\d)", r"Fujifilm GFX \1"),
    (r"^Fujifilm ((?:[EFS]|HS|SL)\d|X100$|X10$)", r"Fujifilm FinePix \1"),
    (r"^Sony ZV-1$", "Sony DCZV1B"),
    (r"^Panasonic DC-(TZ|ZS)99$", "Panasonic DC-ZS80"),
)


def format_unique_model(make: str, model: str) -> str | None:
    """Return the name by which Adobe's programs find a camera's profiles, from LibRaw's normalised names.

    None for other makes than the table's, where the EXIF name is nearer to Adobe's.
    """
    if make not in _MATRICES:
        return None
    name = f"{make} {model}"
    for pattern, replacement in _ADOBE_SPELLINGS:
        name = re.sub(pattern, replacement, name)
    return name


def _make_key(model: str) -> str:
    """Reduce `model` to letters and digits, with a generation ("Mark II", "M2", "_2", "II") as "#2"."""
    numerals = "|".join(reversed(_ROMAN_NUMERALS))
    model = re.sub(rf"(?:Mark ?|Mk|\s)({numerals})\b", lambda match: f"_{_ROMAN_NUMERALS.index(match[1]) + 2}", model)
    return re.sub(r"[^a-z0-9#]", "", re.sub(r"(?:(?<=\w)m|_)(\d)(?!\d)", r"#\1", model.lower()))


@cache
def _get_supported_keys(make: str) -> tuple[str, ...]:
    """LibRaw lists regional names together, and abbreviates all but the first: "Panasonic DC-G90 / G95"."""
    brands = ("olympus", "om digital solutions") if make == "Olympus" else (make.lower(),)
    names = (*list_supported_cameras(), *_UNLISTED_CAMERAS)
    entries = (name[len(b) :] for name in names for b in brands if name.lower().startswith(b))
    return tuple(key for entry in entries for part in re.split("[/,()]", entry) if (key := _make_key(part)))


def is_newer_than_libraw(make: str, *models: str) -> bool:
    """Whether LibRaw lists none of a camera's `models`, so that a matrix from it is a match by prefix."""
    # A final letter marks a minor revision of a body: ILCE-6400A, DC-G100D, DC-S5M2X.
    keys = [
        key for model in models for name in (model, re.sub(r"(?<=\d)[ADX]$", "", model)) if (key := _make_key(name))
    ]
    supported = _get_supported_keys(make)
    return make in _MATRICES and not any(a.endswith(b) or b.endswith(a) for a in keys for b in supported)


def find_published_matrix(make: str, model: str) -> np.ndarray | None:
    """Return (3, 3) XYZ to camera for exactly this body, if the table has it."""
    matrices = {_make_key(name): values for name, values in _MATRICES.get(make, {}).items()}
    values = matrices.get(_make_key(model))
    return None if values is None else np.reshape(values, (3, 3)) / 10000


def find_nearest_relative(make: str, model: str, same_series: bool = False) -> str | None:
    """Return the table's model that shares the longest prefix with `model`.

    With `same_series`, consider only other generations of `model`.
    """
    key = _make_key(model)
    names = [n for n in _MATRICES.get(make, {}) if not same_series or _make_key(n).split("#")[0] == key.split("#")[0]]
    return max(names, key=lambda name: sum(key.startswith(p) for p in accumulate(_make_key(name))), default=None)
