"""What `docs/plc.md` tells a controls engineer is what the station does."""

import random
import re
from pathlib import Path

import pytest
from station_bench import records
from waiting import wait_until

from benchmarks.simulation.programs import FUNCTION_BLOCK
from benchmarks.simulation.structured_text import FunctionBlock
from boxwright.inspection.causes import Cause
from boxwright.plc import link
from boxwright.plc.handshake import ChangeJob, Handshake, InspectPart
from boxwright.plc.modbus import modbus_map
from boxwright.plc.signals import Client, Commands, Signals, joined_label

PAGE = (Path(__file__).parents[2] / "docs/plc.md").read_text()
SCAN_SECONDS = 0.01


def test_every_cause_has_its_number():
    listed = {name: int(number) for number, name in re.findall(r"\| (\d+) \| `(\w+)`", PAGE)}
    assert listed == {cause.value: cause.number for cause in Cause}


def test_the_map_is_the_stations():
    rows = re.findall(r"^\| ([a-z ]+) \| (?:0, )?(\d+) \|.*\| `(\w+)` \|$", PAGE, re.MULTILINE)
    tables = {
        "coil": (Commands, modbus_map.coils),
        "holding register": (Commands, modbus_map.holding_registers),
        "discrete input": (Signals, modbus_map.discrete_inputs),
        "input register": (Signals, modbus_map.input_registers),
    }
    fields = {joined_label(field): field for field in vars(Commands()) | vars(Signals())}
    beyond_the_map = ["Serial", "FailedBits", "Values", "Code", "Challenge", "ChallengeDue"]
    assert sorted([*(node for _, _, node in rows), *beyond_the_map]) == sorted(fields)
    for table, address, node in rows:
        kind, values_of = tables[table]
        assert values_of(kind(**{fields[node]: 1})).index(1) == int(address)


class SimulatedLine:
    """The manual's function block, with a client that sends one of its four requests in a scan."""

    def __init__(self, seed):
        self.now, self.chance = 0.0, random.Random(seed)
        self.block = FunctionBlock(FUNCTION_BLOCK, lambda: self.now)
        self.handshake = Handshake(lambda: self.now)
        self.client = Client("plc", 0)
        self.inputs, self.due, self.job = {}, [], 1
        self.in_view_is_good = False
        self.silent_until, self.held_up, self.stalls = 0.0, None, 0.0

    def scan(self, **inputs):
        self.now += SCAN_SECONDS
        self.handshake.report(is_ready=True, job=self.job)
        while self.due and self.due[0][0] <= self.now:
            self.due.pop(0)[1]()
        if self.now >= self.silent_until and self.held_up:
            self.deliver(self.held_up)
            self.held_up = None
        elif self.now >= self.silent_until:
            self.chance.choice([self.send_bits, self.send_numbers, self.read, self.read_back])()
        self.block.scan(**self.inputs, **inputs)
        return self.block.variables

    def break_down(self):
        self.silent_until = self.now + self.chance.choice([0.1, 1, 4])
        self.handshake.close(self.client)
        self.client, self.held_up = Client("plc", self.now), None
        if self.chance.random() < 0.5:
            known = self.handshake.cyclic_addresses
            self.handshake, self.due = Handshake(lambda: self.now, cyclic_addresses=known), []

    def send_bits(self):
        self.send(modbus_map.COILS)

    def send_numbers(self):
        self.send(["part_number", "job_number"])

    def send(self, fields):
        values = {field: self.block.variables[joined_label(field)] for field in fields}
        if self.chance.random() < self.stalls:  # TCP delivers it once the next part is in view.
            self.held_up, self.silent_until = values, self.now + 0.7
        else:
            self.deliver(values)

    def deliver(self, values):
        for request in self.handshake.write(self.client, values):
            if isinstance(request, InspectPart):
                self.inspect(request, "PASS" if self.in_view_is_good else "FAIL")
            elif isinstance(request, ChangeJob):
                self.due.append((self.now + 0.3, lambda job=request.number: self.load(job)))

    def inspect(self, part, verdict):
        self.handshake.part_accepted(part)
        done_at = self.now + self.chance.uniform(0, 0.8)
        self.due.append((done_at, lambda: self.handshake.part_judged(part, verdict)))

    def load(self, job):
        self.job = job if job in (1, 2) else self.job
        self.handshake.report(is_ready=True, job=self.job)
        self.handshake.job_changed(was_loaded=self.job == job)

    def read(self):
        signals = {joined_label(k): v for k, v in vars(self.handshake.read(self.client)).items()}
        self.inputs |= {name: signals[name] for name in signals.keys() & self.block.variables}

    def read_back(self):
        commands = self.handshake.commands
        self.inputs |= {
            "PartNumberEcho": commands.part_number,
            "JobNumberEcho": commands.job_number,
        }

    def run(self, parts, *, breakdowns=0.0, job=1):
        """Returns how many parts were good, and how many were let through."""
        is_good, good_count, let_through = {}, 0, set()
        for _ in range(parts):
            self.in_view_is_good = self.chance.random() < 0.5
            good_count += self.in_view_is_good
            for scan in range(60):
                if self.chance.random() < breakdowns:
                    self.break_down()
                plc = self.scan(PartAtCamera=scan < 30, WantedJob=job)
                if scan == 0:
                    is_good[plc["PartId"]] = self.in_view_is_good
                if plc["NewResult"] and plc["ResultIsGood"]:
                    assert is_good.get(plc["ResultId"], True), "a bad part was let through"
                    let_through.add(plc["ResultId"])
        return good_count, len(let_through)


def test_the_function_block_lets_the_good_parts_through():
    good, let_through = SimulatedLine(0).run(100)
    assert let_through >= 0.9 * good


@pytest.mark.parametrize("seed", range(3))
def test_the_function_block_lets_no_bad_part_through_and_recovers(seed):
    line = SimulatedLine(seed)
    line.run(150, breakdowns=0.004)
    good, let_through = line.run(60)
    assert let_through >= 0.7 * good


def test_the_function_block_distrusts_a_trigger_that_arrived_late():
    line = SimulatedLine(0)
    line.stalls = 0.02
    assert line.run(400)[1] > 0


def test_the_function_block_feeds_only_under_the_wanted_job():
    line = SimulatedLine(0)
    assert line.run(10, job=9)[1] == 0
    assert line.block.variables["JobFault"]
    line.scan(Reset=True, WantedJob=2)
    line.scan(Reset=False)
    assert line.run(20, job=2)[1] > 0
    assert line.job == 2


class TestTheFunctionBlockAlone:
    @pytest.fixture(autouse=True)
    def go_online(self):
        self.now = 0.0
        self.block = FunctionBlock(FUNCTION_BLOCK, lambda: self.now)
        self.plc = self.block.variables
        self.block.scan(Heartbeat=True, PartNumberEcho=1)

    @pytest.mark.parametrize("is_shown", [False, True])
    def test_it_triggers_without_ready_only_for_a_challenge_part(self, is_shown):
        self.block.scan(ShowChallenge=is_shown, PartAtCamera=True)
        self.block.scan(TriggerAck=True)
        assert (self.plc["FireCameras"], self.plc["MayFeed"]) == (is_shown, False)

    def test_a_pass_neither_outlasts_a_cut_nor_comes_again_after_it(self):
        self.block.scan(Ready=True, PartAtCamera=True)
        self.block.scan(TriggerAck=True, ResultValid=True, Pass=True, ResultPartNumber=1)
        assert (self.plc["NewResult"], self.plc["ResultIsGood"]) == (True, True)
        self.now += 3
        self.block.scan(PartAtCamera=False)
        assert (self.plc["ResultIsGood"], self.plc["PartId"]) == (False, 0)
        self.block.scan(Heartbeat=False)
        assert (self.plc["NewResult"], self.plc["ResultAck"]) == (False, True)

    def test_it_remembers_a_late_trigger_over_a_restart(self):
        assert "LastDoubtful" in self.block.retained


class Card:
    inputs, outputs = (False, False), [False] * 5

    def get_inputs(self):
        return self.inputs

    def set_outputs(self, outputs):
        self.outputs = outputs


def test_the_adapter_for_wires_passes_a_part(start, tmp_path):
    scope, card, station = {}, Card(), start("")
    exec(re.search(r"```python\n(.*?)```", link.__doc__, re.DOTALL)[1], scope)
    station.add_service(scope["DigitalIo"](station, card))
    wait_until(lambda: card.outputs[0])
    card.inputs = (True, False)
    wait_until(lambda: all(card.outputs[:4]))
    assert [record["verdict"] for record in records(tmp_path)] == ["PASS"]
    station.close()
    assert not any(card.outputs)
