"""Linux: on this computer's x86-64 processor, and on an arm64 one that qemu emulates."""

import os
import shutil
import sys
from functools import cached_property
from pathlib import Path

from scripts.platforms.target import Target
from scripts.platforms.tools import (
    PYTHON_VERSION,
    REPOSITORY,
    Word,
    install_debian_packages,
    make_once,
    run,
    without_network,
)

# ONNX Runtime reads this file, and crashes if qemu shows it the real processor's.
_CORTEX_A76 = """\
processor\t: {number}
BogoMIPS\t: 108.00
Features\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x4
CPU part\t: 0xd0b
CPU revision\t: 1

"""

# It is `sys.executable` too, so that tests can start Python without the kernel's binfmt_misc.
_PYTHON_IN_QEMU = """\
#!/bin/sh
unset OPENBLAS_CORETYPE OPENBLAS_NUM_THREADS
export QEMU_LD_PREFIX='{root}' PYTHONHOME='{root}/usr'
export PYTHONPATH='{packages}'"${{PYTHONPATH:+:$PYTHONPATH}}"
exec qemu-aarch64 -cpu cortex-a76 -0 "$0" '{root}/usr/bin/python{version}' "$@"
"""


class Linux(Target):
    """This computer. It is installed as one without a network would be."""

    name = "linux"
    uv_platform = "x86_64-manylinux_2_36"
    extras = ("plc",)

    def python(self, *arguments: Word, cwd: Path = REPOSITORY) -> None:
        install_debian_packages("iproute2")
        run(*without_network([self.environment / "bin/python", *arguments]), cwd=cwd)

    def _make_environment(self, folder: Path) -> None:
        run(sys.executable, "-m", "venv", folder)

    def _install_packages(self) -> None:
        downloads = self.folder / "downloads"
        shutil.rmtree(downloads, ignore_errors=True)  # pip would keep an earlier build's wheel.
        run("pip", "download", "--quiet", "--dest", downloads, f"{self.wheel}[plc]")
        offline = "--no-index", "--find-links", downloads
        self.python("-m", "pip", "--isolated", "install", "--quiet", *offline, "boxwright[plc]")

    def _build_wheel(self, folder: Path) -> Path:
        return _with_true_tag(self._compile(folder, {}), {})

    def _install_wheel(self) -> None:
        again = "--no-index", "--no-deps", "--force-reinstall"
        self.python("-m", "pip", "install", "--quiet", *again, self.wheel)


class Arm64(Target):
    """Debian's own Python for arm64, under qemu."""

    name = "arm64"
    uv_platform = "aarch64-manylinux_2_36"
    extras = ("plc", "emulated")

    def python(self, *arguments: Word, cwd: Path = REPOSITORY) -> None:
        install_debian_packages("iproute2", "qemu-user")
        run(*without_network([self.environment / "python", *arguments]), cwd=cwd)

    def _make_environment(self, folder: Path) -> None:
        folder.mkdir()
        places = {"root": self._root, "packages": folder / "packages", "version": PYTHON_VERSION}
        (folder / "python").write_text(_PYTHON_IN_QEMU.format(**places))
        (folder / "python").chmod(0o755)

    def _install_packages(self) -> None:
        self._unpack("--requirements", self.requirements)

    @cached_property
    def _root(self) -> Path:
        return make_once(self.folder / "root", PYTHON_VERSION, _unpack_debian_for_arm64)

    def _build_wheel(self, folder: Path) -> Path:
        install_debian_packages("g++-aarch64-linux-gnu")
        suffix = f".cpython-{PYTHON_VERSION.replace('.', '')}-aarch64-linux-gnu.so"
        wheel = self._cross_compile(folder, "linux_aarch64", suffix, self._root)
        return _with_true_tag(wheel, {"AUDITWHEEL_LD_LIBRARY_PATH": "/usr/aarch64-linux-gnu/lib"})

    def _install_wheel(self) -> None:
        self._unpack("--reinstall", self.wheel)

    def _unpack(self, *what: Word) -> None:
        """Install from outside the emulator, in which pip would take many minutes."""
        packages = self.environment / "packages"
        options = "--quiet", "--no-deps", "--compile-bytecode", *self._uv_options()
        run("uv", "pip", "install", *options, "--target", packages, *what)


def _with_true_tag(wheel: Path, variables: dict[str, str]) -> Path:
    """Have auditwheel name the oldest glibc that has every symbol which the wheel asks for."""
    folder = wheel.parent / "tagged"
    run("auditwheel", "repair", "--plat=auto", "--wheel-dir", folder, wheel, env=variables)
    return next(folder.glob("*.whl"))


def _unpack_debian_for_arm64(root: Path) -> None:
    """Download with a state of apt's own, so that this computer's packages stay as they are."""
    state = root / "apt"
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "APT::Sandbox::User": os.environ.get("USER", "root"),
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    packages = f"python{PYTHON_VERSION}", f"libpython{PYTHON_VERSION}-dev", "libstdc++6"
    run(*apt, "update")
    run(*apt, "install", "-y", "--download-only", "--no-install-recommends", *packages)
    for package in (state / "archives").glob("*.deb"):
        run("dpkg-deb", "--extract", package, root)
    (root / "proc").mkdir()
    processors = (_CORTEX_A76.format(number=number) for number in range(os.cpu_count() or 1))
    (root / "proc" / "cpuinfo").write_text("".join(processors))
    # Bytecode is the same on every processor, and is far quicker to make outside the emulator.
    run(sys.executable, "-m", "compileall", "-qq", root / f"usr/lib/python{PYTHON_VERSION}")
