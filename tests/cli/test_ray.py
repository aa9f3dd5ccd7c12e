"""A real Ray cluster, in a network namespace that has nothing but loopback."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

from lines import UNGUARDED
from models import spot_image, write_spot_finder
from PIL import Image
from projects import write
from skipping import skip_outside_ci

import boxwright as bw
from boxwright.analysis.reference_parts import Candidate, with_reference_parts
from boxwright.sources.files import Still

ISOLATED = ("unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child")
PRELUDE = """
set -e
ip link set lo up
run() { "$PYTHON" -m boxwright "$@" || test $? = 1; }
"""
ON_A_CLUSTER = """
"$PYTHON" -m ray.scripts.scripts start --head --node-ip-address 127.0.0.1 --port 6399 \
  --num-cpus 2 --include-dashboard false --disable-usage-stats --object-store-memory 100000000
run detect in --model spots.cfg -o many --ray 127.0.0.1:6399
cp many/detections.jsonl whole.jsonl
truncate --size 10000 many/detections.jsonl
run detect in --model spots.cfg -o many --ray 127.0.0.1:6399 --resume
run inspect in --model spots.cfg --recipe r.toml -o many --ray 127.0.0.1:6399
run inspect parts --recipe r.job -o packed --ray 127.0.0.1:6399
run inspect parts --model top=spots.cfg --model side=code/line.py:detect --recipe views.toml \
  -o views --ray 127.0.0.1:6399
"""
VIEWS = (
    UNGUARDED + "threshold = 0.5\n[parts]\npattern = '(.)_'\nimages = 2\n[views.top]\n[views.side]"
)
FUNCTION = {
    "code/line.py": "from helpers import detect",
    "code/helpers.py": """import boxwright as bw
def detect(image):
    return bw.Detections([[0, 0, 9, 9]], [0], [image.max() / 255], data={"class_name": ["glint"]})
""",
}
# Python runs this at the start of every process, Ray's own included.
WATCHER = """
import os, signal, sys

def note(name, line):
    with open(os.path.join(os.environ["HOME"], name), "a") as file:
        print(line, file=file)

def watch(event, arguments):
    host = None
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    if host not in (None, "", "localhost", "127.0.0.1", "::1", os.uname().nodename):
        note("outside", host)
        raise OSError("this test stays on loopback")
    is_worker = sys.argv[0].endswith("default_worker.py")
    if is_worker and event == "open" and str(arguments[0]).endswith("0120.png"):
        if not os.path.exists(os.path.join(os.environ["HOME"], "killed")):
            note("killed", os.getpid())
            os.kill(os.getpid(), signal.SIGKILL)

note("programs", " ".join(sys.orig_argv[1:4]))
sys.addaudithook(watch)
"""


def run_isolated(script, folder, **settings):
    """Run a shell script whose processes all end with it."""
    try:
        subprocess.run([*ISOLATED, "ip", "link"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        skip_outside_ci("needs Linux, iproute2 and the right to make namespaces")
    write(folder, {"site/sitecustomize.py": WATCHER, ".ray/auth_token": secrets.token_hex(32)})
    search_path = [str(folder / "site"), os.environ.get("PYTHONPATH", "")]
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(search_path),
        "RAY_AUTH_MODE": "token",
    }
    ran = subprocess.run(
        [*ISOLATED, "bash", "-c", PRELUDE + script],
        env=environment | settings,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ran.returncode == 0, ran.stderr


def verdicts_in(run):
    """A run's records, without what differs each time: clocks, and ids, which name pictures too."""
    records = []
    for line in Path(run, "verdicts.jsonl").read_text().splitlines():
        short_id = json.loads(line)["id"][:8]
        record = json.loads(line.replace(f"_{short_id}_", "_"))
        records.append(record | dict.fromkeys(("time", "id", "timings_ms", "chain")))
    return records


def test_a_local_ray_asks_no_address_outside_the_machine(cli, tmp_path):
    write(tmp_path, {f"in/{i}.txt": "" for i in range(20)})
    for i in range(20):
        Image.fromarray(spot_image((i % 4, 1))).save(tmp_path / f"in/{i}.png")
    run_isolated("run check in --deep --json --ray local > check.json", tmp_path)

    programs = Path("programs").read_text()
    assert "worker.py" in programs  # So Ray's processes were watched.
    assert "dashboard.py" not in programs
    assert not Path("outside").exists(), Path("outside").read_text()
    assert json.loads(Path("check.json").read_text()) == cli("check", "in", "--deep", "--json").json


def test_results_equal_one_machines_though_a_worker_is_killed(cli, tmp_path):
    write_spot_finder(tmp_path)
    # Without this file `ray start` asks the cloud providers' metadata addresses where it runs.
    write(tmp_path, {"ray_bootstrap_config.yaml": "{}"})
    write(tmp_path, {f"in/{i:04}.txt": "" for i in range(240)})
    for i in range(240):
        Image.fromarray(spot_image(*[(i % 4, 1)] * (i % 7 == 0))).save(tmp_path / f"in/{i:04}.png")
    (tmp_path / "in/0100.png").write_bytes((tmp_path / "in/0100.png").read_bytes()[:50])
    Image.fromarray(spot_image() + 255).save(tmp_path / "in/0101.png")
    Image.fromarray(spot_image().repeat(13, axis=0)).save(tmp_path / "in/0102.png")
    sha256 = bw.load_model("spots.cfg").sha256
    text = f"version = 1\nthreshold = 0.5\n[model]\nsha256 = '{sha256}'\n"
    text += "[image]\nbrightness = { max = 50 }\n"
    bad = Candidate("bad", [Still("in/0000.png", "0000.png", "")])
    write(tmp_path, {"r.toml": with_reference_parts(text, "r.toml", [bad], "spots.cfg")[0]})
    bw.pack_job("r.toml", "spots.cfg", "r.job")
    write(tmp_path, FUNCTION | {"views.toml": VIEWS})
    Path("parts").mkdir()
    for name in ("0_top", "0_side", "1_top", "1_side", "2_top", "2_side"):
        is_bad = name in ("1_top", "2_side")
        Image.fromarray(spot_image(*[(1, 1)] * is_bad)).save(f"parts/{name}.png")

    run_isolated(
        ON_A_CLUSTER,
        tmp_path,
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="",  # Or `ray start` reports that its reports are off.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    )
    assert not Path("outside").exists(), Path("outside").read_text()
    assert Path("killed").exists()
    broken = [[rule["class"] for rule in record["rules"]] for record in verdicts_in("views")]
    assert (broken, verdicts_in("views")[0]["verdict"]) == ([[], ["spot"], ["glint"]], "PASS")

    cli("detect", "in", "--model", "spots.cfg", "-o", "one")
    cli("inspect", "in", "--model", "spots.cfg", "--recipe", "r.toml", "-o", "one")
    expected = Path("one/detections.jsonl").read_text()
    assert Path("whole.jsonl").read_text() == Path("many/detections.jsonl").read_text() == expected
    assert len(verdicts_in("many")) == 240
    causes = [record["cause"] for record in verdicts_in("many")[99:103]]
    assert causes == [None, "unreadable_image", "unfit_image", "wrong_image_size"]
    assert verdicts_in("many") == verdicts_in("one")
    cli("inspect", "parts", "--model", "spots.cfg", "--recipe", "r.toml", "-o", "loose")
    assert verdicts_in("packed") == verdicts_in("loose")
