"""Measurements of datasets and models. Everything here returns data and prints nothing."""
