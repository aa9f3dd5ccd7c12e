"""A network that has nothing but loopback, for libraries that look around for cameras.

    from isolated import only_loopback

    def test_a_camera():
        with only_loopback():
            ...

The calling thread moves into a new network namespace, and so does every thread and program that it
starts meanwhile. Those that were started earlier stay outside, and cannot reach its servers.
"""

import ctypes
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from skipping import skip_outside_ci

# An address that is set aside for documentation. `other_host` gives it to its own namespace.
OTHER_HOST = "198.51.100.1"

_CLONE_NEWNET = 0x40000000


@contextmanager
def only_loopback():
    if os.environ.get("BOXWRIGHT_ONLY_LOOPBACK"):  # The whole run is in such a namespace.
        yield
        return
    if sys.platform != "linux" or shutil.which("ip") is None:
        skip_outside_ci("needs Linux and iproute2")
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as outside:
        if libc.unshare(_CLONE_NEWNET) != 0:
            skip_outside_ci("needs the right to make network namespaces")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            assert _interfaces_that_are_up() == ["lo"]
            yield
        finally:
            if libc.setns(outside.fileno(), _CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), "cannot leave the network namespace")


@contextmanager
def other_host():
    """`only_loopback`, with one more address on it, which programs take for another computer's."""
    if sys.platform != "linux":
        skip_outside_ci("needs Linux, to add an address")
    with only_loopback():
        subprocess.run(["ip", "address", "add", f"{OTHER_HOST}/32", "dev", "lo"], check=True)
        yield OTHER_HOST


def _interfaces_that_are_up():
    """Some kernels give each new namespace a few tunnel devices, which are down."""
    listed = subprocess.run(["ip", "-brief", "link", "show", "up"], capture_output=True, text=True)
    return [line.split()[0] for line in listed.stdout.splitlines() if line.strip()]
