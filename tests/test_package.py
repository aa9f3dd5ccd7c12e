import subprocess
import sys

import boxwright as bw


def test_import_loads_nothing_heavy():
    code = "import sys, boxwright; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"PIL", "matplotlib", "scipy", "typer", "rich", "jinja2", "yaml"} & set(loaded)


def test_every_public_name_is_there_and_documented():
    assert all(getattr(bw, name).__doc__ for name in bw.__all__)
