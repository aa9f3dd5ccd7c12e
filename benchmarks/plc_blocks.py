"""The two blocks over each carrier: a soak through a faulty relay, and the time that polling adds.

The PLC is the program that `boxwright plc-code` writes, run by the simulation's interpreter. Its
memory is in Snap7's C++ server, in cm-ethernetip's controller, or behind pymodbus's client. The
station is a process of its own, whose camera sees whichever part is in view.

One carrier alone: `python -m benchmarks.plc_blocks soak s7 10000`, or `time` for `soak`.
"""

import logging
import mmap
import random
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

import boxwright as bw
from benchmarks.plc_line import WAIT, journal
from benchmarks.plc_peers import CyclicModbusClient, Snap7Server, free_port
from benchmarks.plc_relay import Relay
from benchmarks.resources import UNGUARDED
from benchmarks.simulation.block_carriers import (
    COMMANDS_BLOCK,
    SIGNALS_BLOCK,
    SOURCES,
    load_program,
)
from benchmarks.timing import duration
from boxwright.plc.playing.memories import LogixMemory
from boxwright.plc.signals import VERDICT_NUMBERS
from boxwright.sources.cameras.camera import Camera
from boxwright.station.service_tables import LogixTable

HEADING = "| Case | Result | Target |\n|-|-|-|"
CARRIERS = {"s7": "S7", "logix": "EtherNet/IP", "modbus": "Modbus blocks"}

_TIMEOUT = 0.2
# A part that has its Trigger ack stays in view for this long, unless its result comes first.
_WINDOW = 0.5
# One that has none leaves after this time, which is before a late message arrives.
_ACK_SECONDS = 0.15
# The belt is then empty for a few polls. If none sees Trigger low, the next part is missed too.
_GAP_SECONDS = 0.03
_CLASSES = ("spot", "dent")
_IN_VIEW = struct.Struct("<IB")  # The part, and a bit for each of its defects.
_STATION = f"""version = 1
output = "out"
trigger_window = {_WINDOW}
jobs = [{{number = 1, recipe = "recipe.toml"}}]
alarms = {{errors_in_a_row = 0, fails_in_a_row = 0, yield_window = 0}}
originals = {{budget_mb = 1}}
"""


def rows():
    for carrier, name in CARRIERS.items():
        for row in (_time_row, _soak_row):
            yield f"| {name}: {' | '.join(row(carrier))} |"


class Rig:
    """A station, a PLC, and a belt that brings a part whenever the PLC may feed.

    Attributes:
        defects: each part's, by its serial number.
        results: what the PLC was told of each: whether it is good, its verdict, its failed bits,
            and whether its Trigger ack came in time. Without that, the PLC rejects it anyway.
    """

    def __init__(self, folder, carrier, *, poll, scan_seconds, has_relay):
        self.folder, self.carrier, self._scan_seconds = folder, carrier, scan_seconds
        self.defects, self.results, self._poll = {}, {}, poll
        self._chance, self._port = random.Random(1), free_port()
        self._stack = ExitStack()
        self.relay = self._stack.enter_context(closing(Relay(self._port, _TIMEOUT)))
        self._far_port = self.relay.port if has_relay else self._port
        polled = f"port = {self._far_port}\npoll_seconds = {poll}\ntimeout = {_TIMEOUT}"
        table = f"port = {self._port}" if carrier == "modbus" else polled
        (folder / "station.toml").write_text(f"{_STATION}[{carrier}]\n{table}\n")
        classes = "".join(f"[classes.{name}]\n" for name in _CLASSES)
        (folder / "recipe.toml").write_text(f"{UNGUARDED}threshold = 0.5\n{classes}")
        (folder / "in_view").write_bytes(bytes(_IN_VIEW.size))
        self._in_view = self._stack.enter_context(_shared(folder))
        self._start_plc({})
        self._stack.callback(lambda: self._memory.close())
        self._start_station()
        self._stack.callback(self._kill_station)

    def close(self):
        self._stack.close()

    def restart_station(self):
        self._kill_station()
        self._start_station()

    def restart_plc(self, *, is_warm):
        self._memory.close()
        kept = self._code.retained if is_warm else ()
        self._start_plc({name: self._code.variables[name] for name in kept})

    def time_a_direct_part(self):
        print(file=self._station.stdin, flush=True)
        return float(self._station.stdout.readline())

    def run_part(self, mishap=None):
        """Return the seconds from the part's arrival to its result, or None if none came in view.

        A `mishap` is called at some moment of the handshake.
        """
        plc = self._code.variables
        self.scan()
        assert self.scan_until(lambda: plc["MayFeed"], WAIT), "the station did not come back"
        number, defects = len(self.defects) + 1, self._chance.choice([0, 0, 0, 1, 2, 3])
        serial = f"SN-{number}"
        self.defects[serial] = defects
        self._in_view[:] = _IN_VIEW.pack(number, defects)
        self._code.set_text("Serial", serial)
        plc["PartAtCamera"], began = True, time.perf_counter()
        self.scan()
        self._serials[plc["PartId"]] = serial
        if mishap is not None:
            self.scan_until(lambda: False, self._chance.uniform(0, 0.01))
            mishap()
            plc = self._code.variables
        if has_ack := self.scan_until(lambda: not plc["Trigger"], _ACK_SECONDS):
            self.scan_until(lambda: serial in self.results, _WINDOW + _TIMEOUT)
        plc["PartAtCamera"] = False
        if not has_ack:
            self.scan_until(lambda: False, _GAP_SECONDS)
        return time.perf_counter() - began if serial in self.results else None

    def scan_until(self, has_come, seconds):
        deadline = time.monotonic() + seconds
        while not has_come():
            if time.monotonic() > deadline:
                return False
            time.sleep(self._scan_seconds)
            self.scan()
        return True

    def scan(self):
        code, plc = self._code, self._code.variables
        code.set_block(SIGNALS_BLOCK, self._memory.read_signals())
        code.run()
        self._memory.write_commands(code.block(COMMANDS_BLOCK))
        if plc["NewResult"] and (serial := self._serials.get(plc["ResultId"])):
            assert serial not in self.results, f"{serial} got two results"
            was_in_time = plc["ResultId"] > plc["LastDoubtful"]
            told = plc["ResultIsGood"], plc["ResultVerdict"], plc["ResultFailedBits"]
            self.results[serial] = *told, was_in_time

    def _start_plc(self, retained):
        self._code, self._serials = load_program(SOURCES[self.carrier], time.monotonic), {}
        self._code.variables.update(retained, WantedJob=1, PartAtCamera=False)
        if self.carrier == "s7":
            self._memory = Snap7Server(self._port)
        elif self.carrier == "logix":
            self._memory = LogixMemory(LogixTable(port=self._port))
        else:
            self._memory = CyclicModbusClient(self._far_port, _TIMEOUT, self._poll)

    def _start_station(self):
        words = [sys.executable, "-m", "benchmarks.plc_blocks", "serve", str(self.folder)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._station = subprocess.Popen(words, cwd=Path(__file__).parents[1], **pipes)
        # The PLC runs on meanwhile. A start may take long on a busy machine.
        with ThreadPoolExecutor(1) as reader:
            first_line = reader.submit(self._station.stdout.readline)
            while not wait([first_line], 0.02).done:
                self.scan()
        assert first_line.result() == "started\n", "the station did not start"

    def _kill_station(self):
        with self._station:
            self._station.kill()


def soak(folder, carrier, parts, *, fault_chance=0.004, restarts=10):
    """Run until so many parts have results. Raise at a wrong or doubled one, or return counts."""
    rig = Rig(folder, carrier, poll=0.002, scan_seconds=0.001, has_relay=True)
    with closing(rig):
        rig.relay.chance = fault_chance
        mishaps = []
        for number in range(restarts):
            mishaps += [rig.restart_station, lambda n=number: rig.restart_plc(is_warm=n % 2 == 1)]
        between = parts // (len(mishaps) + 1)
        while len(rig.results) < parts:
            is_due = mishaps and len(rig.results) >= parts - between * len(mishaps)
            rig.run_part(mishaps.pop(0) if is_due else None)
    assert not mishaps
    counts = _checked(rig, journal(folder))
    return (
        counts
        + rig.relay.injected
        + Counter(fed=len(rig.defects), faults=rig.relay.injected.total())
    )


def _checked(rig, records):
    """Hold what the PLC was told against the journal, and what it let through against the truth."""
    by_serial = {record["part"]: record for record in records}
    assert len(by_serial) == len(records), "a part was inspected twice"
    counts = Counter()
    for serial, (is_good, verdict, failed_bits, was_in_time) in rig.results.items():
        record = by_serial[serial]
        assert verdict in (VERDICT_NUMBERS[record["verdict"]], VERDICT_NUMBERS["ERROR"]), serial
        broken = sum(1 << _CLASSES.index(rule["class"]) for rule in record["rules"])
        assert failed_bits == (broken if verdict == VERDICT_NUMBERS["FAIL"] else 0), serial
        if was_in_time and verdict != VERDICT_NUMBERS["ERROR"]:
            assert failed_bits == rig.defects[serial], f"{serial} got another part's verdict"
        if is_good:
            assert rig.defects[serial] == 0, f"{serial} is bad, and was let through"
            assert record["verdict"] == "PASS", serial
        counts["let through" if is_good else "rejected"] += 1
        counts["good and rejected"] += not is_good and rig.defects[serial] == 0
    return counts


def times(folder, carrier, parts, poll):
    """Return the times from trigger to result by a direct call, and through the PLC, in turns."""
    rig = Rig(folder, carrier, poll=poll, scan_seconds=0.0003, has_relay=False)
    direct, polled, chance = [], [], random.Random(0)
    with closing(rig):
        while len(polled) < parts:
            rig.scan_until(lambda: False, 0.02 + chance.uniform(0, poll))  # At any point of a poll.
            if seconds := rig.run_part():
                polled.append(seconds)
                rig.scan_until(lambda: False, 0.04)
                direct.append(rig.time_a_direct_part())
    return direct, polled


def _time_row(carrier, parts=500, poll=0.01):
    with tempfile.TemporaryDirectory() as folder:
        direct, polled = times(Path(folder), carrier, parts, poll)
    added = statistics.median(polled) - statistics.median(direct)
    added_at_95 = np.percentile(polled, 95) - np.percentile(direct, 95)
    result = (
        f"{duration(statistics.median(direct))} direct, and {duration(added)} more; "
        f"{duration(added_at_95)} more at the 95th percentile"
    )
    most = 2 * poll + 0.003
    target = f"under {duration(most)} more" + ("" if added < most else " **missed**")
    return f"trigger to result, median of {parts:,}, polled every {duration(poll)}", result, target


def _soak_row(carrier, parts=10_000):
    with tempfile.TemporaryDirectory() as folder:
        counts = soak(Path(folder), carrier, parts)
    case = f"{parts:,} results, {counts['faults']:,} faults of the relay, 10 restarts of each side"
    result = (
        f"none wrong or doubled. {counts['good and rejected']:,} of them rejected a good part, "
        f"and {counts['fed'] - parts:,} more parts got none"
    )
    return case, result, "none wrong or doubled"


def _shared(folder):
    with open(folder / "in_view", "r+b") as file:
        return mmap.mmap(file.fileno(), 0)


class _BeltCamera(Camera):
    """Its first pixel holds the defects of the part in view."""

    name, trigger = "top", "software"

    def __init__(self, folder):
        self._in_view = _shared(folder)

    def open(self):
        pass

    def capture(self, timeout):
        image = np.zeros((16, 16), np.uint8)
        image[0, 0] = _IN_VIEW.unpack(self._in_view[:])[1]
        return image


def _find_defects(image):
    defects = int(image.flat[0])
    names = [name for bit, name in enumerate(_CLASSES) if defects >> bit & 1]
    if not names:
        return bw.Detections.empty()
    boxes = [[8 * row, 0, 8 * row + 4, 4] for row in range(len(names))]
    ids = list(map(_CLASSES.index, names))
    return bw.Detections(boxes, ids, [0.9] * len(names), data={"class_name": names})


def _serve(folder):
    logging.getLogger("boxwright").setLevel(logging.ERROR)
    cameras, models = [_BeltCamera(folder)], {1: _find_defects}
    with bw.Station(folder / "station.toml", cameras=cameras, models=models) as station:
        print("started", flush=True)
        for _ in sys.stdin:
            start = time.perf_counter()
            station.trigger().result()
            print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
    if sys.argv[1] == "serve":
        _serve(Path(sys.argv[2]))
    else:
        print(
            *{"soak": _soak_row, "time": _time_row}[sys.argv[1]](sys.argv[2], int(sys.argv[3])),
            sep=" | ",
        )
