"""Ensembles: the mean of several models' results, and of several augmented views for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from rawdenoise_gui.inference.augmentation import EIGHT_TRANSFORMS, FOUR_INPUTS, View
from rawdenoise_gui.inference.denoiser import Denoiser, load_denoiser
from rawdenoise_gui.library.catalogue import ModelInfo
from rawdenoise_gui.nets.local_pooling import has_local_pooling
from rawdenoise_gui.noise.profile import NoiseProfile
from rawdenoise_gui.progress import Progress
from rawdenoise_gui.raw.frame import Frame, Region

Member = tuple[Denoiser, tuple[View, ...]]


@dataclass(frozen=True)
class Ensemble:
    """One model with one view is an ensemble too, with no overhead."""

    members: tuple[Member, ...]

    @property
    def first(self) -> Denoiser:
        return self.members[0][0]

    def describe_weights(self, frame: Frame) -> str:
        return " + ".join(
            denoiser.describe_weights(frame) + (f" x{len(views)}" if len(views) > 1 else "")
            for denoiser, views in self._resolve_members(frame)
        )

    def get_warnings(self, frame: Frame) -> tuple[str, ...]:
        return tuple(warning for denoiser, _ in self.members if (warning := denoiser.get_warning(frame)))

    def denoise(
        self, frame: Frame, profile: NoiseProfile, progress: Progress | None = None, region: Region | None = None
    ) -> Frame:
        """Return the mean of the members' `Denoiser.denoise`."""
        members = self._resolve_members(frame)
        steps = zip(members, (progress or Progress()).split(len(members)), strict=True)
        results = (
            denoiser.denoise(frame, denoiser.choose_profile(frame, profile), step, region, views)
            for (denoiser, views), step in steps
        )
        first = next(results)
        total = first.pixels
        for result in results:
            total += result.pixels
        if len(members) > 1:
            total /= len(members)
        return replace(first, pixels=total)

    def _resolve_members(self, frame: Frame) -> list[Member]:
        """Apply the fallback model, and drop duplicates, as when several models fall back to the same one."""
        members = []
        for model, views in self.members:
            denoiser = model.resolve_denoiser(frame)
            narrow = any(variant.narrow for _, variant in views)
            if narrow and not has_local_pooling(denoiser.networks[denoiser.choose_layout(frame).name]):
                views = tuple(dict.fromkeys((transform, each._replace(narrow=False)) for transform, each in views))
            members.append((denoiser, views))
        return list(dict.fromkeys(members))


def load_ensemble(
    models: Sequence[ModelInfo], device: str = "auto", self_ensemble: bool = False, four_inputs: bool = False
) -> Ensemble:
    """With `four_inputs`, four models take one input each; any other number take all four."""
    members = []
    for index, model in enumerate(models):
        # A camera model has learnt the orientation of its sensor's banding, so its input is never transposed.
        transforms = EIGHT_TRANSFORMS[: 4 if model.camera else 8] if self_ensemble else EIGHT_TRANSFORMS[:1]
        inputs = FOUR_INPUTS if four_inputs else FOUR_INPUTS[:1]
        if len(inputs) == len(models):
            inputs = inputs[index : index + 1]
        members.append((load_denoiser(model, device), tuple(product(transforms, inputs))))
    return Ensemble(tuple(members))
