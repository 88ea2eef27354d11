"""The camera body that a model belongs to, identified without disclosing its serial number."""

import copy
import hashlib
import secrets
from functools import lru_cache
from typing import Annotated

import msgspec

from rawdenoise_gui.raw.frame import CaptureMetadata, format_camera_name

type _SerialDigest = Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{32}:[0-9a-f]{32})?\Z")]  # "<salt>:<key>"


class Camera(msgspec.Struct, frozen=True):
    """The camera body that a model was fine-tuned for."""

    make: str = msgspec.field(name="make")
    model: str = msgspec.field(name="model")
    serial: str = msgspec.field(name="serial")  # plain text; empty once read from a file of format 2
    min_iso: int = msgspec.field(name="least_iso")
    max_iso: int = msgspec.field(name="most_iso")  # 0 if the training files state no ISO
    created_at: str = msgspec.field(name="made")  # ISO 8601, in UTC
    serial_digest: _SerialDigest = msgspec.field(name="serial_digest", default="")
    # Whether it was trained against the learned noise estimate. Models of format 1 need the white-noise fit.
    uses_learned_estimate: bool = msgspec.field(name="learned_estimate", default=False)

    def __str__(self) -> str:
        return self.title + (f", ISO {self.min_iso} to {self.max_iso}" if self.max_iso else "")

    @property
    def title(self) -> str:
        return format_camera_name(self.make, self.model) or "an unnamed camera"

    @property
    def is_automatic(self) -> bool:
        """False for an empty ISO range, which marks a model that is used only when it is chosen by name."""
        return self.min_iso <= self.max_iso

    @property
    def has_serial(self) -> bool:
        return bool(self.serial or self.serial_digest)

    def matches_body(self, metadata: CaptureMetadata) -> bool:
        if (metadata.make, metadata.model) != (self.make, self.model):
            return False
        if self.serial_digest:
            return _hash_serial(metadata.serial, self.serial_digest.partition(":")[0]) == self.serial_digest
        return metadata.serial == self.serial

    def redact_serial(self) -> Camera:
        """Return a camera that matches the same body, with a salted digest in place of `serial`."""
        if not self.serial:
            return self
        return copy.replace(self, serial="", serial_digest=_hash_serial(self.serial, secrets.token_hex(16)))

    def covers(self, metadata: CaptureMetadata) -> bool:
        """Whether the body and the ISO match. A file that names no camera model matches none."""
        return bool(self.model) and self.min_iso <= (metadata.iso or 0) <= self.max_iso and self.matches_body(metadata)


@lru_cache(maxsize=1024)
def _hash_serial(serial: str, salt: str) -> str:
    """Serial numbers are short enough to enumerate, so this uses scrypt. Its parameters are part of the format."""
    key = hashlib.scrypt(serial.encode(errors="surrogatepass"), salt=salt.encode(), n=2**14, r=8, p=1, dklen=16)
    return f"{salt}:{key.hex()}"
