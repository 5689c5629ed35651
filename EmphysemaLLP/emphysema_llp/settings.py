"""Every setting of the method. A preset is a set of values, not a second implementation."""

from dataclasses import dataclass, field, replace

from emphysema_core.errors import InputError

# Each is imported only when it is used.
LEARNERS = {
    "logistic": "emphysema_llp.logistic:BagLogistic",
    "cms": "emphysema_llp.cms:ClusterModelSelection",
}


@dataclass(frozen=True)
class TextureSettings:
    """All but the first two bring scans to a common resolution.

    `match_kernel` blurs scans from sharp kernels until they match a soft one. The
    lungs' outer `rim_mm` hardly counts, as sharp kernels darken it and masks differ on it.
    """

    scales_mm: tuple[float, ...] = (1.2, 2.4, 4.8)
    patch_mm: float = 15.0
    match_kernel: bool = True
    rim_mm: float = 2.0
    slice_blur_mm: float = 1.5
    finest_slice_mm: float = 5.0
    finest_pixel_mm: float = 1.2

    def __post_init__(self) -> None:
        widths = self.rim_mm, self.slice_blur_mm, self.finest_slice_mm, self.finest_pixel_mm
        if not (
            0 < len(self.scales_mm) <= 8
            and all(0.3 <= scale <= 20 for scale in self.scales_mm)
            and 8 <= self.patch_mm <= 100
            and all(0 <= width <= 5 for width in widths)
        ):
            raise ValueError(f"Out of range: {self}")


@dataclass(frozen=True)
class Settings:
    """`perturbed_copies` of each training scan show the learner what a scanner can change."""

    texture: TextureSettings = field(default_factory=TextureSettings)
    bins: int = 12
    patches_per_zone: int = 50
    perturbed_copies: bool = True
    calibrate_on_air: bool = True
    learner: str = "logistic"
    model_per_zone: bool = False


PRESETS = {
    "default": Settings(),
    "paper": Settings(
        TextureSettings(
            scales_mm=(1.2, 2.4, 4.8),
            patch_mm=21.0,
            match_kernel=False,
            rim_mm=0.0,
            slice_blur_mm=0.0,
            finest_slice_mm=0.0,
            finest_pixel_mm=0.0,
        ),
        bins=25,
        perturbed_copies=False,
        calibrate_on_air=False,
        learner="cms",
        model_per_zone=True,
    ),
}


def choose_settings(preset: str, learner: str | None = None) -> Settings:
    """A preset's settings, with another learner if one is named."""
    for name, known in ((preset, PRESETS), (learner, LEARNERS)):
        if name is not None and name not in known:
            raise InputError(f"{name!r} is not known. Choose from {', '.join(known)}.")
    return replace(PRESETS[preset], learner=learner or PRESETS[preset].learner)
