"""A real Ray cluster, in a network namespace that has nothing but loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from models import spot_image, write_spot_finder
from PIL import Image
from projects import write

ISOLATED = ("unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child")
SCRIPT = """
set -e
ip link set lo up
run() { "$PYTHON" -m boxwright "$@" || test $? = 1; }
"$PYTHON" -m ray.scripts.scripts get-auth-token --generate > /dev/null
"$PYTHON" -m ray.scripts.scripts start --head --node-ip-address 127.0.0.1 --port 6399 \
  --num-cpus 2 --include-dashboard false --disable-usage-stats --object-store-memory 100000000
(
  until test -s many/detections.jsonl; do sleep 0.01; done
  until pkill -9 -n -f '^ray::.*_run_shard'; do sleep 0.01; done
  touch killed
) &
run detect in --model spots.cfg -o many --ray 127.0.0.1:6399
cp many/detections.jsonl whole.jsonl
truncate --size 20000 many/detections.jsonl
run detect in --model spots.cfg -o many --ray 127.0.0.1:6399 --resume
run inspect in --model spots.cfg --recipe r.toml -o many --ray 127.0.0.1:6399
run check in --deep --json --ray local > check.json
"""


def test_results_equal_one_machines_though_a_worker_is_killed(cli, tmp_path):
    if (
        sys.platform != "linux"
        or subprocess.run([*ISOLATED, "ip", "link"], capture_output=True).returncode
    ):
        pytest.skip("needs Linux, iproute2 and the right to make namespaces")
    write_spot_finder(tmp_path)
    # Without this file Ray asks the cloud providers' metadata addresses where it is running.
    write(tmp_path, {"ray_bootstrap_config.yaml": "{}", "r.toml": "version = 1\nthreshold = 0.5"})
    write(tmp_path, {f"in/{i:04}.txt": "" for i in range(1200)})
    for i in range(1200):
        Image.fromarray(spot_image(*[(i % 4, 1)] * (i % 7 == 0))).save(tmp_path / f"in/{i:04}.png")
    (tmp_path / "in/0500.png").write_bytes((tmp_path / "in/0500.png").read_bytes()[:50])

    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PYTHON": sys.executable}
    environment |= {
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    ran = subprocess.run(
        [*ISOLATED, "bash", "-c", SCRIPT],
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ran.returncode == 0, ran.stderr
    assert Path("killed").exists()

    cli("detect", "in", "--model", "spots.cfg", "-o", "one")
    cli("inspect", "in", "--model", "spots.cfg", "--recipe", "r.toml", "-o", "one")
    expected = Path("one/detections.jsonl").read_text()
    assert Path("whole.jsonl").read_text() == Path("many/detections.jsonl").read_text() == expected
    one, many = (
        [
            json.loads(line) | dict.fromkeys(("time", "id", "timings_ms"))
            for line in Path(run, "verdicts.jsonl").read_text().splitlines()
        ]
        for run in ("one", "many")
    )
    assert (len(many), many) == (1200, one)
    assert json.loads(Path("check.json").read_text()) == cli("check", "in", "--deep", "--json").json
