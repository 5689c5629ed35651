"""Finding the scans in a folder, and naming them."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from emphysema_core.image_formats import image_ending

# Masks, and the results of an earlier run.
_NOT_A_SCAN = re.compile(
    r"(.*[-_. ])?(mask|seg|segmentation|labels?|labelmap|lobes)"
    r"|regions|emphysema|probability|classes|bags|lungs",
    re.I,
)


def stem(path: Path) -> str:
    """The name of a scan's file or folder without its ending."""
    ending = image_ending(path) or (".dcm" if path.suffix.lower() == ".dcm" else "")
    return path.name[: len(path.name) - len(ending)] or path.name


def visible_files(folder: Path) -> list[Path]:
    """Every file under `folder` that is not hidden, in a fixed order."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(file for file in files if file.is_file())


def find_scans(folder: Path) -> list[Path]:
    """The scans under `folder`: image files, and folders that hold a CT series."""
    files = visible_files(folder)
    scans = [file for file in files if image_ending(file) and not _NOT_A_SCAN.fullmatch(stem(file))]
    series: set[Path] = set()
    for file in files:
        if not image_ending(file) and file.parent not in series and _is_ct_slice(file):
            series.add(file.parent)
    outermost = [path for path in series if series.isdisjoint(path.parents)]
    if folder in series or (len(outermost) <= 1 and not scans):
        return [folder]
    return sorted(scans + outermost)


def _is_ct_slice(file: Path) -> bool:
    from emphysema_core.dicom_series import ct_header

    return ct_header(file) is not None


def unique_names(scans: Sequence[tuple[Path, str | None]], taken: Sequence[str] = ()) -> list[str]:
    """Each scan's stem, with as much of its series, folders and ending as sets it apart."""
    choices = [_names(*scan) for scan in scans]
    names = [options[0] for options in choices]
    for step in range(1, max(map(len, choices), default=0) + 1):
        counts = Counter(name.casefold() for name in (*names, *taken))
        for index, options in enumerate(choices):
            if counts[names[index].casefold()] > 1:
                names[index] = options[step] if step < len(options) else f"{options[0]}-{index + 1}"
    return names


def _names(path: Path, series: str | None) -> list[str]:
    name = f"{stem(path)}-{series}" if series else stem(path)
    parents = path.parts[1:-1]
    longer = ["-".join((*parents[-depth:], name)) for depth in range(1, len(parents) + 1)]
    return [stem(path), *[name] * bool(series), *longer, path.name]
