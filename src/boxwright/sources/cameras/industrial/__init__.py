"""GenICam cameras: one set of rules in `camera.py`, on a `Device` from pylon or harvesters."""
