"""Detectors that a shadow's process can import. The first pixel says how they are to misbehave."""

import os
import threading

import boxwright as bw

HANG, DIE, RAISE = 1, 2, 3


def moody(image):
    os.write(1, b"What a detector prints is no answer.\n")
    if image[0, 0] == HANG:
        threading.Event().wait()
    if image[0, 0] == DIE:
        os._exit(1)
    if image[0, 0] == RAISE:
        raise RuntimeError("no")
    return bw.Detections.empty()
