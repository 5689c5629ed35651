"""The names of the rules for zones, apart from `regions` so that `--help` needs no NumPy."""

RULES = ("volume", "height", "levels", "map")
