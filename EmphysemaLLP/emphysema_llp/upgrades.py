"""Bringing the header of a model from an earlier release up to today's format."""

from typing import Any


def _from_format_1(header: dict[str, Any]) -> None:
    """Responses were of HU, and only the paper's preset left air alone."""
    settings = header["settings"]
    calibrated = settings.pop("calibrate_on_air")
    settings["preset"] = "default" if calibrated else "paper"
    settings["texture"] |= {
        "air_windows_hu": [20] if calibrated else [],
        "solid_mm": 0.0,
        "most_tissue_hu": 0.0,
        "log_offset_hu": 0.0,
        "steepest_gravity_per_mm": 0.0,
    }


# Each takes a header one format further, starting from format 1.
UPGRADES = (_from_format_1,)
