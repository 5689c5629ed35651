"""The lungs of a scan, whether found or given."""

from dataclasses import dataclass

from emphysema_core.arrays import Array, Box, bounding_box

RIGHT, LEFT, UNKNOWN_SIDE = 1, 2, 3
LOBES = (
    "right_upper_lobe",
    "right_middle_lobe",
    "right_lower_lobe",
    "left_upper_lobe",
    "left_lower_lobe",
)


@dataclass(frozen=True, eq=False)
class Lungs:
    """Labels inside `box`, the lungs' bounding box on the scan's grid.

    `sides` is uint8: 0, `RIGHT`, `LEFT` or `UNKNOWN_SIDE`. `lobes` is 0, or 1 to 5 in the order of
    `LOBES`. `doubts` are short plain reasons for a person to look at the mask.
    """

    box: Box
    sides: Array
    lobes: Array | None = None
    doubts: tuple[str, ...] = ()

    @classmethod
    def cropped(
        cls, sides: Array, lobes: Array | None = None, doubts: tuple[str, ...] = ()
    ) -> "Lungs":
        """Lungs from labels that cover the scan's whole grid."""
        box = bounding_box(sides)
        return cls(box, sides[box].copy(), None if lobes is None else lobes[box].copy(), doubts)
