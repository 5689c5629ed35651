"""What the panel calls regions, rules and columns."""

from slicer.i18n import tr as _

REGION_TEXTS = {
    "right_upper": _("Right upper"),
    "right_middle": _("Right middle"),
    "right_lower": _("Right lower"),
    "left_upper": _("Left upper"),
    "left_middle": _("Left middle"),
    "left_lower": _("Left lower"),
    "right_lung": _("Right lung"),
    "left_lung": _("Left lung"),
    "both_lungs": _("Both lungs"),
}
RULE_TEXTS = {
    "volume": _("Thirds of equal volume"),
    "height": _("Thirds of equal height"),
    "levels": _("Cut at two levels"),
    "map": _("From a six-label map"),
}
# Result tables begin with these columns, in this order.
COLUMN_TITLES = {
    "region": _("Zone or lung"),
    "extent_percent": _("Extent (%)"),
    "extent_low_percent": _("Extent from (%)"),
    "extent_high_percent": _("Extent to (%)"),
    "laa950_percent": _("Below -950 HU (%)"),
    "laa910_percent": _("Below -910 HU (%)"),
    "perc15_hu": _("15th percentile (HU)"),
    "mean_hu": _("Mean (HU)"),
    "volume_ml": _("Volume (ml)"),
    "simulated_model": _("Trained on simulated data"),
}
