"""The ranking as JSON and CSV. Their keys and columns are a released format."""

import csv
import io
import json
import math
from collections.abc import Callable

import msgspec

from rawdenoise_gui.learn.evaluate.ranking import Metrics, ModelScores


class ImageRecord(msgspec.Struct):
    """Field names are the JSON keys. A metric that is not finite is null."""

    file: str
    score: float | None
    psnr: float | None
    ssim: float | None
    seconds: float | None


class ModelRecord(msgspec.Struct):
    rank: int | None
    model: str
    score: float | None
    psnr: float | None
    ssim: float | None
    seconds: float | None
    images: list[ImageRecord] = msgspec.field(name="pictures")


def format_json(ranking: list[ModelScores]) -> str:
    def to_nullable(metrics: Metrics) -> dict[str, float | None]:
        return {name: value if math.isfinite(value) else None for name, value in metrics._asdict().items()}

    records = []
    for row in ranking:
        images = [ImageRecord(str(path), **to_nullable(metrics)) for path, metrics in row.images]
        records.append(ModelRecord(row.rank, row.name, **to_nullable(row.mean), images=images))
    return json.dumps(msgspec.to_builtins(records), indent=2)  # ASCII, so it is valid in any terminal encoding.


def format_csv(ranking: list[ModelScores], escape: Callable[[object], str]) -> str:
    """Names pass through `escape`, and get a leading quote where a spreadsheet would evaluate them as formulas."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["rank", "model", "file", "score", "psnr", "ssim", "seconds"])
    for row in ranking:
        for file, metrics in [("", row.mean), *row.images]:
            names = ("'" * name.lstrip().startswith(tuple("=+-@")) + name for name in map(escape, (row.name, file)))
            writer.writerow([row.rank, *names, *format_metrics(metrics)])
    return text.getvalue().removesuffix("\n")


def format_metrics(metrics: Metrics) -> tuple[str, ...]:
    return f"{metrics.score:.3f}", f"{metrics.psnr:.3f}", f"{metrics.ssim:.4f}", f"{metrics.seconds:.2f}"
