"""Packages that only an extra installs."""

from importlib import import_module
from typing import Any

from boxwright.errors import MissingDependencyError


def require(module: str, extra: str) -> Any:
    """The module, or one line that says what to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingDependencyError(
            f"this needs {module}. Install the `{extra}` extra: "
            f'in Boxwright\'s folder, run pip install ".[{extra}]"'
        ) from error
