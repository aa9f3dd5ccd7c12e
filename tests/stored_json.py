"""Compares what a release stored with what today's code makes of it."""

import json


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def contains(today, released):
    """Whether today's JSON has every released key with its value. It may have more keys."""
    if isinstance(released, dict):
        return all(key in today and contains(today[key], released[key]) for key in released)
    if isinstance(released, list):
        return len(today) == len(released) and all(map(contains, today, released))
    return today == released
