"""What `make wheels`, `make test-windows` and `make test-arm` run."""

import argparse
import subprocess
import sys

from scripts.platforms.linux import Arm64, Linux
from scripts.platforms.target import Target
from scripts.platforms.tools import announce
from scripts.platforms.verdicts import compare_demos
from scripts.platforms.windows import Windows

TARGETS: dict[str, Target] = {target.name: target for target in (Linux(), Arm64(), Windows())}


def main() -> None:
    """Build wheels, or run tests or the demo on one of them."""
    parser = argparse.ArgumentParser(prog="python -m scripts.platforms", description=main.__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("wheels", help="build every wheel, into dist/")
    demo = actions.add_parser("demo", help="compare the demo's verdicts with those of Linux")
    demo.add_argument("target", choices=["arm64", "windows"])
    test = actions.add_parser("test", help="run pytest on the installed wheel")
    test.add_argument("target", choices=["arm64", "windows"])
    test.add_argument("for_pytest", nargs=argparse.REMAINDER)
    asked = parser.parse_args()

    if asked.action == "wheels":
        print(*(target.wheel for target in TARGETS.values()), sep="\n")
    elif asked.action == "demo":
        compare_demos(TARGETS[asked.target], TARGETS["linux"])
    else:
        target = TARGETS[asked.target]
        target.install()
        announce(f"Testing on {target.name}")
        target.python("-m", "pytest", "-p", "no:cacheprovider", *asked.for_pytest)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"This failed, with exit code {error.returncode}: {' '.join(map(str, error.cmd))}")
