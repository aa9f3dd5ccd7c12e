"""What a test does when the machine lacks something that it needs."""

import os

import pytest


def skip_outside_ci(reason):
    """Skip the test. CI is meant to have everything, so there it fails instead."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
