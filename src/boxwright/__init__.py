"""Boxwright: from labelled Darknet/YOLO clips to pass or fail on the line, with any detector."""

import lazy_loader

__version__ = "0.3.0"

# `__init__.pyi` lists the public names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
