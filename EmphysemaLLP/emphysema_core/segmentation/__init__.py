"""The steps of `find_lungs`."""
