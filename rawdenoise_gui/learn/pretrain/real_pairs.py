"""Pretraining batches from lists of real short and long exposures, of which only a few are in memory at a time."""

import random
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.device import CPU
from rawdenoise_gui.inference.mosaic_split import choose_layout
from rawdenoise_gui.learn.pairs.batches import BatchSampler, concatenate_batches
from rawdenoise_gui.learn.pairs.capture_set import check_captures
from rawdenoise_gui.learn.pairs.captures import Capture, Role
from rawdenoise_gui.learn.pairs.pair_list import PairPaths, read_pair_list
from rawdenoise_gui.learn.pretrain.recipe import TrainingConfig
from rawdenoise_gui.learn.synthetic.sensors import Batch
from rawdenoise_gui.nets.layouts import LAYOUTS
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.read import read_frame

POOL_SIZE = 12  # pairs, of 6 bytes a pixel each
MIN_CROPS_PER_LOAD = 64  # sampled from the pool before it loads another pair


def build_pair_pools(
    list_paths: Sequence[Path], configs: list[TrainingConfig], device: torch.device, log: Callable[[str], object]
) -> dict[str, PairPool]:
    """Return a pool for each layout that has pairs and trains on them. A list's first readable file sets its layout."""
    by_layout: dict[str, list[PairPaths]] = {}
    for path in list_paths:
        for paths in (pairs := read_pair_list(path)):
            with suppress(UserError):
                by_layout.setdefault(choose_layout(read_frame(paths.noisy)).name, []).extend(pairs)
                break
        else:
            raise UserError(f"{path} names no RAW file that can be read")
    pools = {}
    for config in configs:
        if config.real_fraction > 0 and (pairs := by_layout.get(config.layout, [])):
            log(f"{config.layout}: {len(pairs):,} real pairs, for {config.real_fraction:.0%} of the steps")
            pools[config.layout] = PairPool(pairs, config, device, log)
    if not pools:
        raise UserError(f"the pairs are {' and '.join(by_layout)}, and no such table with real_share > 0 is trained")
    return pools


class PairPool:
    """Cycles through the pairs in random order. A background thread loads the next, which replaces the oldest."""

    def __init__(
        self, pairs: list[PairPaths], config: TrainingConfig, device: torch.device, warn: Callable[[str], object]
    ) -> None:
        self._config, self._device, self._warn = config, device, warn
        self._rng = random.Random()  # unseeded: a resumed run must not start on the same pairs again
        self._queue = deque(self._rng.sample(pairs, len(pairs)))
        self._loaded: deque[tuple[PairPaths, BatchSampler]] = deque()
        self._executor = ThreadPoolExecutor(1)
        self._pending: Future[tuple[PairPaths, BatchSampler] | None] | None = None
        self._crop_count = 0

    def __call__(self) -> Batch:
        if not self._loaded:
            self._fill_pool()
        self._rotate_pool()
        self._crop_count += self._config.batch_size
        entries = self._rng.choices(self._loaded, k=self._config.batch_size)
        batch = concatenate_batches([sampler.sample_brightened(1) for _, sampler in entries])
        return Batch(**{name: part.to(self._device) for name, part in vars(batch).items()})

    def _fill_pool(self) -> None:
        while self._queue and len(self._loaded) < POOL_SIZE:
            if entry := self._load_pair(self._queue.popleft()):
                self._loaded.append(entry)
        if not self._loaded:
            raise UserError(f"none of the listed {self._config.layout} pairs can be used")

    def _rotate_pool(self) -> None:
        if self._pending and self._pending.done():
            if entry := self._pending.result():
                self._queue.append(self._loaded.popleft()[0])
                self._loaded.append(entry)
            self._pending = None
        if not self._pending and self._queue and self._crop_count >= MIN_CROPS_PER_LOAD:
            self._pending, self._crop_count = self._executor.submit(self._load_pair, self._queue.popleft()), 0

    def _load_pair(self, paths: PairPaths) -> tuple[PairPaths, BatchSampler] | None:
        """Align and mask the pair, and measure its exposure ratio, because shutter speeds are only nominal."""
        captures = [Capture(paths.clean, Role.CLEAN, 1), Capture(paths.noisy, Role.NOISY, 1)]
        capture_set = check_captures(captures, Progress())
        errors = [f"{finding.path.name}: {finding.message}" for finding in capture_set.findings if not finding.used]
        layout = LAYOUTS[self._config.layout]
        if capture_set.pairs and choose_layout(capture_set.pairs[0].noisy) is layout:
            pair = replace(capture_set.pairs[0], validation_tiles=(), training_blocks=True)
            # Use the CPU: MPS is not thread-safe, and training is using the GPU.
            sampler = BatchSampler([pair], layout, self._config.crop_size, CPU, self._rng.getrandbits(32))
            sampler.sample_brightened(1)  # Fit the pair's noise now, not on the training thread.
            return paths, sampler
        self._warn(f"{paths.noisy} is not used ({errors[0] if errors else f'its sensor is not {layout.name}'})")
        return None
