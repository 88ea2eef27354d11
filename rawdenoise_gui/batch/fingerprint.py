"""Identifying a source by its content, whatever its path and its metadata."""

import hashlib
import io
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from rawdenoise_gui.raw import xmp
from rawdenoise_gui.raw.container import find_image_range, find_raw_directory, get_segments
from rawdenoise_gui.raw.image_files import read_xmp
from rawdenoise_gui.raw.metadata import read_capture_metadata
from rawdenoise_gui.raw.tiff import read_directories

PREFIX = "sensor:"  # 0.2.0 recorded a bare digest, of the whole file and its sidecars
_MIN_SENSOR_FRACTION = 0.25  # of the file; a smaller image may be a preview, in a format with an unknown layout
_CHUNK_BYTES = 1 << 20


class Fingerprint:
    """`value` is a SHA-256 of the sensor data, which stays the same when an editor writes metadata into the file."""

    def __init__(self, source: Path) -> None:
        self.source = source
        digest = hashlib.sha256()
        with source.open("rb") as file:
            for start, end in _find_sensor_ranges(file):
                file.seek(start)
                for offset in range(start, end, _CHUNK_BYTES):
                    digest.update(file.read(min(end - offset, _CHUNK_BYTES)))
        self.value = PREFIX + digest.hexdigest()

    def matches(self, recorded: str, result: Path) -> bool:
        """Return whether `result`, which records the fingerprint `recorded`, was made from this source."""
        return recorded == self.value if recorded.startswith(PREFIX) else self._matches_bare_digest(recorded, result)

    def _matches_bare_digest(self, recorded: str, result: Path) -> bool:
        result_packet = read_xmp(result)
        # The sidecars were absent, as they are now, or as the result has copied them.
        for packet in (b"", xmp.merge_sidecars(b"", self.source)[0], xmp.set_provenance(result_packet, {})):
            digest = self._file_digest.copy()
            digest.update(packet)
            if digest.hexdigest() == recorded:
                return True
        if xmp.contains_properties(result_packet, xmp.merge_sidecars(read_xmp(self.source), self.source)[0]):
            return False  # the XMP is unchanged, so the image is what differs
        # The earlier XMP cannot be reconstructed, which leaves the EXIF to identify the exposure.
        source, copy = read_capture_metadata(self.source), read_capture_metadata(result)
        return bool(source.taken) and (source.taken, source.model) == (copy.taken, copy.model)

    @cached_property
    def _file_digest(self) -> hashlib._Hash:
        with self.source.open("rb") as file:
            return hashlib.file_digest(file, "sha256")


def _find_sensor_ranges(file: BinaryIO) -> list[tuple[int, int]]:
    """Return the (start, end) offsets of the sensor data, or of the whole file if they are unknown."""
    size, (start, end) = file.seek(0, io.SEEK_END), find_image_range(file)
    offsets, lengths = get_segments(find_raw_directory(read_directories(file)))
    if not (start >= 0 and end <= size and end - start >= _MIN_SENSOR_FRACTION * size):
        return [(0, size)]
    if (
        len(offsets) > 1 and lengths.min() >= 0 and lengths.sum() <= end - start
    ):  # editors change the padding between tiles
        return list(zip(offsets.tolist(), (offsets + lengths).tolist(), strict=True))
    return [(start, end)]
