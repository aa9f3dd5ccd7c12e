"""`simulate`: a belt, an operator and the faults, around the other parts. It checks three things.

- Safety: the PLC accepts a part only on a PASS that is on record, on that part's own images.
- Liveness: once the faults have stopped, every good part is accepted again.
- The ledger: each part that the station took has exactly one record, whatever was killed when.
"""

import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.simulation.block_carriers import SOURCES, BlockProgram
from benchmarks.simulation.cameras import camera_for
from benchmarks.simulation.carriers import PlcAsClient
from benchmarks.simulation.programs import FUNCTION_BLOCK, PROGRAMS
from benchmarks.simulation.station import SimulatedStation
from benchmarks.simulation.world import StuckError, World, WrongPassError
from boxwright.inspection.causes import Cause, Fault
from boxwright.station.pairing import Delivery, PairedCamera, Pairing

_RECOVERY_SECONDS = 45
_CALM_PARTS = 12
_OPERATOR_SECONDS = 4.0


def simulate(scenario, parts, *, carrier_class=PlcAsClient, function_block=None):
    """Run so many parts with faults, and some without. Raise, or return counts of what happened."""
    world = World(scenario)
    function_block = function_block or SOURCES.get(scenario.blocks, FUNCTION_BLOCK)
    if scenario.cameras == (Delivery.FREE,):
        return _track(world, parts) + Counter(world.injected)
    with tempfile.TemporaryDirectory() as folder:
        plant = Plant(world, Path(folder), carrier_class, function_block)
        try:
            return plant.run(parts) + Counter(world.injected)
        finally:
            plant.station.run.die()


class Plant:
    """Parts have serial numbers from 1.

    Attributes:
        in_view: the part in front of the cameras, or None.
        announced: the parts that were in view when the station took a trigger.
    """

    def __init__(self, world, folder, carrier_class, function_block):
        self.world, self.carrier_class, self.function_block = world, carrier_class, function_block
        self.in_view, self.announced = None, set()
        self._parts, self._bad, self._accepted = 0, set(), set()
        self._unfed, self._is_feeding = 0, True
        self.cameras = [camera_for(self, view) for view in range(len(world.scenario.cameras))]
        self.station = SimulatedStation(self, folder)
        self._new_program = (
            BlockProgram if world.scenario.blocks else PROGRAMS[world.scenario.program]
        )
        self.program = self._new_program(self)
        self._is_plc_running = True

    def run(self, parts):
        world = self.world
        self.station.start()
        world.after(1.5, self._feed)
        world.after(_OPERATOR_SECONDS, self._look_at_alarms)
        world.run_until(lambda: self._parts >= parts)

        world.faults, calm_at = {}, world.now + _RECOVERY_SECONDS
        world.run_until(lambda: world.now >= calm_at)
        calm_parts = range(self._parts + 1, self._parts + 1 + _CALM_PARTS)
        given_up_at = world.now + 300
        world.run_until(lambda: self._parts >= calm_parts[-1] or world.now > given_up_at)
        self._is_feeding, over_at = False, world.now + 3
        world.run_until(lambda: world.now >= over_at)

        passed = self._accepted if world.scenario.program else self.station.disk.passes
        if rejected := [part for part in calm_parts if not (part in passed or self.is_bad(part))]:
            raise StuckError(f"the good parts {rejected} were rejected: {world.scenario}")
        records = self.station.disk.records
        assert records == Counter(self.station.taken), f"records are amiss: {world.scenario}"
        counts = {"parts": self._parts, "good": self._parts - len(self._bad)}
        return Counter(counts, accepted=len(passed))

    def is_bad(self, part):
        return part in self._bad

    # What the PLC and the station do to the plant

    def accept(self, part, number):
        if str(number) not in self.station.disk.passes.get(part, ()):
            kind = "bad" if self.is_bad(part) else "good"
            raise WrongPassError(
                f"{kind} part {part} was accepted as number {number} at {self.world.now:.3f} s, "
                f"without a PASS of its own: {self.world.scenario}"
            )
        self._accepted.add(part)

    def fire(self, wire):
        if wire == self.world.scenario.wire:
            for camera in self.cameras:
                camera.fire(self.in_view)

    def on_signals_changed(self):
        if self.program.carrier is not None:
            self.program.carrier.send()

    def move_on(self, part):
        """The part leaves the view, and the belt brings the next."""
        if part is not None and part == self.in_view:
            self.in_view = None
            self.program.on_departure()
            self.world.after(self.world.scenario.gap * self.world.between(1, 1.3), self._feed)

    # The belt, the operator and the faults

    def _feed(self):
        """The parts that are on their way still come when the station is not ready."""
        world = self.world
        if not self._is_feeding:
            return
        is_ready = self.program.may_feed if world.scenario.program else self.station.run.is_ready
        self._unfed = 0 if is_ready else self._unfed + 1
        if self._unfed > 2 or not self._is_plc_running:
            self._unfed = 0
            world.after(world.between(1, 4), self._feed)
            return
        self._parts += 1
        self.in_view = self._parts
        if world.chance.random() < 0.3:
            self._bad.add(self.in_view)
        self._plan_faults()
        self.fire("barrier")
        self.program.on_arrival(self.in_view)

    def _plan_faults(self):
        world = self.world
        faults = {
            "station restart": self.station.kill,
            "PLC restart": self._stop_plc,
            "pulled cable": self._pull_cable,
            "lost camera": lambda: world.chance.choice(self.cameras).unplug(),
        }
        for name, fault in faults.items():
            if world.strikes(name):  # Most of a handshake's steps are over in a few polls.
                span = world.chance.choice([8 * world.scenario.poll, 1])
                world.after(world.between(0, span), fault)

    def _pull_cable(self):
        if self.program.carrier is not None:
            self.program.carrier.cut(self.world.chance.choice([0.05, 0.6, 1.2, 4]))

    def _stop_plc(self):
        if self._is_plc_running:
            self._is_plc_running = False
            retained = self.program.stop()
            is_warm = self.world.chance.random() < 0.5
            self.world.after(self.world.between(0.1, 3), self._start_plc, is_warm and retained)

    def _start_plc(self, retained):
        self.program = self._new_program(self, retained)
        self._is_plc_running = True
        self.on_signals_changed()

    def _look_at_alarms(self):
        """The operator does what the alarm says, and nothing else."""
        run = self.station.run
        needs_person = any(a.code == "out_of_step" and a.needs_reset for a in run.alarms.standing)
        if run.is_alive and needs_person:
            for camera in self.cameras:
                camera.restart()
            run.line.reset()
        self.world.after(_OPERATOR_SECONDS, self._look_at_alarms)


def _track(world, parts):
    """A camera runs free. A part passes only if each frame that could show a defect was seen.

    The tracker here knows nothing of gaps, and the detector may miss a part for `patience` frames.
    """
    patience = world.chance.randint(0, 4)
    cameras, gap = [PairedCamera("belt", Delivery.FREE)], Fault(Cause.CAMERA_FAILED, "a gap")
    pairing, counts = Pairing(cameras, world.scenario.timing), Counter()
    first_frame = track_is_whole = None
    unseen_for = blind_for = 0
    for number in range(parts + _CALM_PARTS):
        if number == parts:
            world.faults, blind_for = {}, 0
        is_whole, missed = True, world.chance.randint(0, patience)
        passes = counts["accepted"]
        for position in range(-patience - 2, 6 + patience + 1):
            is_in_view = 0 <= position < 6
            if world.strikes("station restart"):
                pairing, first_frame = Pairing(cameras, world.scenario.timing), None
                is_whole, blind_for = is_whole and position <= 0, -world.chance.randint(0, 9)
            elif world.strikes("lost camera"):
                blind_for = -world.chance.randint(1, 9)
            elif world.strikes("failed frame"):
                blind_for = world.chance.randint(1, 9)
            if blind_for:  # Frames fail while it is over zero, and do not come while it is under.
                (pairing.track_frame if blind_for > 0 else pairing.note_gap)(gap)
                blind_for += -1 if blind_for > 0 else 1
                is_whole = is_whole and not is_in_view
                continue
            pairing.track_frame(None)
            is_found = is_in_view and position >= missed
            if is_found and first_frame is None:
                first_frame = pairing.frames_tracked - 1
            if is_in_view:
                track_is_whole = is_whole
            unseen_for = 0 if is_found else unseen_for + 1
            if first_frame is not None and unseen_for > patience:
                if pairing.doubt_of_track(first_frame, patience) is None:
                    if not (track_is_whole and is_whole):
                        raise WrongPassError(f"part {number} was not seen whole: {world.scenario}")
                    counts["accepted"] += 1
                first_frame = None
        if number > parts + 1 and counts["accepted"] == passes:
            raise StuckError(f"good part {number} was rejected: {world.scenario}")
    return counts + Counter(parts=parts + _CALM_PARTS, good=parts + _CALM_PARTS)
