"""A noise profile in photographers' words, for `rawdenoise info` and the Measure panel."""

import numpy as np

from rawdenoise_gui.noise.profile import NoiseProfile

MIN_CORRELATION = 0.1
MIN_BANDING = 0.05  # of the read noise


def compute_axis_correlation(profile: NoiseProfile) -> np.ndarray:
    """Return the strongest correlation, (2, 2): of shot and of read noise, along rows and along columns."""
    if profile.correlation is None:
        return np.zeros((2, 2))
    by_axis = profile.correlation[:, :6].reshape(2, 2, 3).astype(float)  # the first six of `nets.conditioning.LAGS`
    return np.take_along_axis(by_axis, abs(by_axis).argmax(2, keepdims=True), 2)[..., 0]


def compute_lift_stops(profile: NoiseProfile) -> float:
    """Return how many stops the gain differs over the frame."""
    return float(np.ptp(np.log2(profile.lift.factors))) if profile.lift else 0.0


def compute_banding_fractions(profile: NoiseProfile) -> dict[str, float]:
    """Return the standard deviation of each kind of banding, as a fraction of the read noise."""
    banding = profile.banding
    sigmas = (banding.row_sigma, banding.column_sigma, banding.broad_sigma) if banding else (0.0, 0.0, 0.0)
    return {
        name: sigma / float(profile.read_noise.mean())
        for name, sigma in zip(("rows", "columns", "broad"), sigmas, strict=True)
    }


def describe_noise(profile: NoiseProfile, colours: str) -> list[tuple[str, str]]:
    """Return (label, text) rows. `colours` has a letter for each of the profile's colours."""
    gain, read_noise = (
        "  ".join(f"{name} {value:.3g}" for name, value in zip(colours, values, strict=True))
        for values in (profile.gain, profile.read_noise)
    )
    correlations = [
        f"{kind} noise {value:.2f} along {axis}"
        for kind, values in zip(("shot", "read"), compute_axis_correlation(profile), strict=True)
        for axis, value in zip(("rows", "columns"), values, strict=True)
        if abs(value) >= MIN_CORRELATION
    ]
    bands = [
        f"{name} {value:.0%}" for name, value in compute_banding_fractions(profile).items() if value >= MIN_BANDING
    ]
    caution = f"texture hides the noise everywhere, so only {profile.confidence:.0%} of the denoising is applied"
    no_banding = "not measured" if profile.clipped_black else "none"
    return [
        ("Noise gain", gain),
        ("Read noise", read_noise + ("  (clipped at black)" if profile.clipped_black else "")),
        ("Evenness", f"differs by {compute_lift_stops(profile):.1f} stops over the frame" if profile.lift else "even"),
        ("Correlation", ", ".join(correlations) or "none"),
        ("Banding", f"{', '.join(bands)} of the read noise" if bands else no_banding),
        *([("Caution", caution)] if profile.confidence < 0.95 else []),
    ]
