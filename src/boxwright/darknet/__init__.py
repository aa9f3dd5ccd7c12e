"""Darknet's own files."""
