"""Cutting a dataset into tiles, for a model that will be run on tiles."""
