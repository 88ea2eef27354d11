"""A loaded model, which maps a noisy frame to a denoised one."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from threading import Lock

import numpy as np
import torch

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.inference.augmentation import PLAIN, View
from rawdenoise_gui.inference.calibrator import Calibrator
from rawdenoise_gui.inference.device import choose_device, lock_device
from rawdenoise_gui.inference.mean_correction import BLOCK_SIZE
from rawdenoise_gui.inference.mosaic import MosaicJob
from rawdenoise_gui.inference.mosaic_split import BAYER_COMPATIBLE, choose_layout, map_mosaics
from rawdenoise_gui.inference.runner import Runner
from rawdenoise_gui.inference.tile_sizing import CPU_TILE_SIZE, retry_out_of_memory
from rawdenoise_gui.inference.tiling import expand_region, translate_region
from rawdenoise_gui.library.catalogue import STANDARD, ModelInfo, choose_model
from rawdenoise_gui.library.weights import load_weights
from rawdenoise_gui.nets.layouts import BAYER, BAYER_CORRELATED, MONO, QUAD, Layout
from rawdenoise_gui.nets.network import Network
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import CaptureMetadata, Frame, Region

REGION_MARGIN = 96  # pixels; covers most of the mean correction's kernel


class Denoiser:
    """One model's networks, by layout name, on one device. Thread-safe, but not inside `lock_device`."""

    def __init__(
        self, name: str, networks: dict[str, Network], device: torch.device, calibrator: Calibrator | None = None
    ) -> None:
        self.name, self.networks, self.device, self.calibrator = name, networks, device, calibrator
        self.cpu_tile_size, self._lock = CPU_TILE_SIZE, Lock()
        self._runners: dict[Network, Runner] = {}

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type.upper()

    def choose_layout(self, frame: Frame) -> Layout:
        """Return the layout in which this model would denoise `frame`. It may have no network for it."""
        layout = choose_layout(frame)
        if layout.name in self.networks or layout not in BAYER_COMPATIBLE:
            return layout
        # Format 1 taught a Quad Bayer camera as monochrome planes.
        if layout == QUAD and self.calibrator and MONO.name in self.networks:
            return MONO
        return BAYER if BAYER.name in self.networks else layout

    def choose_network(self, layout: Layout, profile: NoiseProfile) -> Network:
        """A network that is trained on white noise alone removes it better than one that knows every kind."""
        if layout == BAYER and not profile.is_white and BAYER_CORRELATED.name in self.networks:
            return self.networks[BAYER_CORRELATED.name]
        return self.networks[layout.name]

    def choose_profile(self, frame: Frame, profile: NoiseProfile) -> NoiseProfile:
        """Return the estimate for the whole `frame` that this model was trained against; usually `profile`."""
        return self.calibrator.choose_profile(frame, profile) if self.calibrator else profile

    def resolve_denoiser(self, frame: Frame) -> Denoiser:
        """Return this denoiser if it has a network for the layout of `frame`, and otherwise the fallback."""
        if self.choose_layout(frame).name in self.networks:
            return self
        standard = load_denoiser(choose_model(STANDARD, CaptureMetadata()), self.device.type)
        if (layout := standard.choose_layout(frame).name) not in standard.networks:
            raise UserError(f"no model has weights for {layout} sensors")
        return standard

    def describe_weights(self, frame: Frame) -> str:
        return f"{(denoiser := self.resolve_denoiser(frame)).name}/{denoiser.choose_layout(frame).name}"

    def get_warning(self, frame: Frame) -> str:
        camera = self.calibrator.camera if self.calibrator else None
        if camera and not camera.matches_body(frame.metadata) and self.resolve_denoiser(frame) is self:
            return f"{self.name} was taught {camera.title}, and runs uncalibrated on another body's pictures"
        return ""

    def denoise(
        self,
        frame: Frame,
        profile: NoiseProfile,
        progress: Progress | None = None,
        region: Region | None = None,
        views: Sequence[View] = PLAIN,
    ) -> Frame:
        """Return `frame`, or its `region`, as float32 at full strength. Call it on what `resolve_denoiser` returns."""
        network = self.networks[self.choose_layout(frame).name]
        has_parts = bool(profile.parts) and network.layout == BAYER

        def denoise_mosaic(index: int, mosaic: Frame, step: Progress) -> np.ndarray:
            own_profile = profile.parts[index] if has_parts else profile

            def run(device: torch.device, tile_size: int, batch_pixels: int) -> np.ndarray:
                runner = self._get_runner(self.choose_network(network.layout, own_profile), device)
                return MosaicJob(mosaic, own_profile, runner, views).run(tile_size, batch_pixels, step)

            return retry_out_of_memory(run, self.device, self.cpu_tile_size, network.halo)

        grid = math.lcm(network.multiple, BLOCK_SIZE)  # a region aligned to it has the whole frame's pooling grid
        padded = expand_region(region or frame.bounds, max(network.halo, REGION_MARGIN), frame.bounds, grid)
        source = frame.extract_region(padded)
        if self.calibrator:
            source, profile = self.calibrator.apply(frame, profile, padded)
        pixels = map_mosaics(source, network.layout, denoise_mosaic, progress or Progress())
        if region is None:
            return replace(frame, pixels=pixels)
        return replace(source, pixels=pixels).extract_region(translate_region(region, padded))

    def _get_runner(self, network: Network, device: torch.device) -> Runner:
        with lock_device(self.device), self._lock:
            if device != self.device:  # a copy, as another thread may be using it on the GPU, or be training it
                return Runner(copy.deepcopy(network), device)
            if network not in self._runners:
                self._runners[network] = Runner(network, device)
            return self._runners[network]


def load_denoiser(model: ModelInfo, device: str = "auto") -> Denoiser:
    """Results are cached. Raises `UserError` if the file is damaged or `device` is unavailable."""
    return _load_cached(model, choose_device(device))


@lru_cache(maxsize=12)
def _load_cached(model: ModelInfo, device: torch.device) -> Denoiser:
    networks, calibrations = load_weights(model.path)
    return Denoiser(model.name, networks, device, Calibrator(model.camera, calibrations) if model.camera else None)
