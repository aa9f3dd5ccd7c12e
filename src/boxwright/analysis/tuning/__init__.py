"""Choosing thresholds by what matters to a plant: bad parts passed and good parts rejected."""
