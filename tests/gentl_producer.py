"""Two cameras, "A" and "B", behind the GenTL producer in gentl_producer.c, for the real harvesters.

    with gentl_cameras(tmp_path) as (a, b):
        settings = "version = 1 ..." + a.toml()     # or make_camera(a.table(), tmp_path)
        a.grey = 20             # what is in view
        a.pulse(); a.CounterValue = 7; a.is_plugged_in = False; a.mischief = HANG

A camera is a block of memory that the test shares with the driver's process. The producer touches
no network.
"""

import ctypes
import mmap
import os
import shutil
import subprocess
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
import tomlkit
from skipping import skip_outside_ci

from boxwright.sources.cameras.tables import CameraTable

HANG, CRASH = 1, 2
MONO8 = 0x01080001
MAX_HEADER_BYTES = 256

NUMBERS = ("Width", "Height", "PayloadSize", "CounterValue")
CHOICES = {
    "PixelFormat": {"Mono8": MONO8},
    "AcquisitionMode": {"Continuous": 0},
    "TriggerSelector": {"FrameStart": 0},
    "TriggerMode": {"Off": 0, "On": 1},
    "TriggerSource": {"Software": 0, "Line1": 1},
}
COMMANDS = ("AcquisitionStart", "AcquisitionStop", "TriggerSoftware")
CONTROLS = (
    *("is_plugged_in", "grey", "exposures", "payload_type", "header_size", "is_described"),
    *("is_incomplete", "mischief", "has_hung", "pid"),
)
WORDS = (*NUMBERS, *CHOICES, *COMMANDS, *CONTROLS)


class FakeCamera(ctypes.Structure):
    """The `Registers` of the C file."""

    _fields_ = (
        *((name, ctypes.c_uint32) for name in WORDS),
        ("greys", ctypes.c_uint8 * 64),
        ("unused", ctypes.c_char * (0x1000 - 4 * len(WORDS) - 64)),
        ("xml", ctypes.c_char * 0x4000),
    )

    def resize(self, width, height):
        self.Width, self.Height = width, height
        self.PayloadSize = width * height + MAX_HEADER_BYTES

    def pulse(self):
        """A pulse on the trigger line gives a frame. It is for the test to count it."""
        self.greys[self.exposures % len(self.greys)] = self.grey
        self.exposures += 1

    def keys(self, **keys):
        where = {"producer": str(self.producer), "serial": self.serial}
        return {"name": self.serial, "kind": "genicam"} | where | keys

    def table(self, **keys):
        return CameraTable.checked(**self.keys(**keys))

    def toml(self, **keys):
        return tomlkit.dumps({"cameras": [self.keys(**keys)]})


def description():
    """The cameras' features in GenICam's XML, each on the register of its name."""
    nodes = []
    for name in (*NUMBERS, *CHOICES, *COMMANDS):
        value = f"<pValue>{name}Register</pValue>"
        if name in CHOICES:
            entry = '<EnumEntry Name="{}"><Value>{}</Value></EnumEntry>'
            entries = "".join(entry.format(*choice) for choice in CHOICES[name].items())
            nodes.append(f'<Enumeration Name="{name}">{entries}{value}</Enumeration>')
        elif name in COMMANDS:
            nodes.append(f'<Command Name="{name}">{value}<CommandValue>1</CommandValue></Command>')
        else:
            nodes.append(f'<Integer Name="{name}">{value}</Integer>')
        nodes.append(
            f'<IntReg Name="{name}Register"><Address>{getattr(FakeCamera, name).offset}</Address>'
            "<Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort>"
            "<Cachable>NoCache</Cachable><Endianess>LittleEndian</Endianess></IntReg>"
        )
    guid = "b0c5b0c5-0000-4000-8000-000000000000"
    return f"""<RegisterDescription xmlns="http://www.genicam.org/GenApi/Version_1_1"
        VendorName="Boxwright" ModelName="Test" StandardNameSpace="None"
        SchemaMajorVersion="1" SchemaMinorVersion="1" SchemaSubMinorVersion="0"
        MajorVersion="1" MinorVersion="0" SubMinorVersion="0"
        ProductGuid="{guid}" VersionGuid="{guid}">
        <Category Name="Root"/><Port Name="Device"/>{"".join(nodes)}</RegisterDescription>"""


@contextmanager
def gentl_cameras(folder):
    compiled = os.environ.get("BOXWRIGHT_TEST_PRODUCER")
    if find_spec("harvesters") is None or not (compiled or shutil.which("cc")):
        skip_outside_ci("needs harvesters and a C compiler")
    producer, source = folder / "test.cti", Path(__file__).with_suffix(".c")
    if compiled:
        shutil.copy(compiled, producer)
    else:
        subprocess.run(["cc", "-shared", "-fPIC", "-o", producer, source], check=True)
    file, size = folder / "cameras.bin", ctypes.sizeof(FakeCamera)
    file.write_bytes(bytes(2 * size))
    with file.open("r+b") as opened:
        memory = mmap.mmap(opened.fileno(), 0)
    cameras = [FakeCamera.from_buffer(memory, offset) for offset in (0, size)]
    for serial, camera in zip("AB", cameras, strict=True):
        camera.serial, camera.producer, camera.xml = serial, producer, description().encode()
        camera.PixelFormat, camera.grey = MONO8, 200
        camera.is_plugged_in = camera.is_described = camera.payload_type = 1
        camera.resize(64, 48)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GENTL_TEST_CAMERAS", str(file))
        yield cameras
