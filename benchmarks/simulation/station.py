"""A simulated station: the real `Line`, `Pairing`, `Link`, `Handshake` and `Ledger`.

Timed calls stand in for its threads. Only its detector and the journal on its disk are made up.
"""

import errno
import math
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

from benchmarks.simulation.cameras import NO_PART, part_in
from benchmarks.simulation.world import WrongPassError
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.engine import Outcome
from boxwright.inspection.guards import RepeatedFrames
from boxwright.inspection.result import WITHDRAWS
from boxwright.inspection.stages import InspectedImage
from boxwright.plc.link import Link
from boxwright.recipes.rules import Rules
from boxwright.station import tickets
from boxwright.station.alarms import Alarms
from boxwright.station.jobs import Job
from boxwright.station.ledger import Ledger
from boxwright.station.line import Line, LineHooks
from boxwright.station.pairing import PairedCamera
from boxwright.station.settings import Settings
from boxwright.storage.toml_file import TomlFile

_HEARTBEAT_SECONDS = 0.501
_BLANK = tickets.bare_error("", Fault(Cause.INTERNAL_ERROR, ""))


class Killed(BaseException):
    """The station's process ends here, in the middle of whatever it does."""


class ReadingEngine:
    """Reads a part's verdict off its images. An empty belt is an ERROR, as the guards make it."""

    rules = Rules.parse(TomlFile.draft("recipe.toml", "version = 1\nthreshold = 0.5\n"))
    can_share_cores = True
    class_names = ()

    def __init__(self, is_bad):
        self._is_bad = is_bad

    def examine_views(self, views, parts_at_once):
        return map(InspectedImage, views)

    def conclude_new(self, part, examined, repeats):
        images = [repeats.check(image, part.name) for image in examined]
        fault = part.fault or next((image.fault for image in images if image.fault), None)
        if fault is None and any(part_in(frame) == NO_PART for frame in part.views):
            fault = Fault(Cause.PART_NOT_FOUND, "the belt is empty")
        return self.conclude(part.name, images, fault)

    def conclude(self, name, images, fault):
        if fault is not None:
            result = replace(_BLANK, part=name, error=fault.message, cause=fault.cause.value)
            return Outcome(result, images)
        is_bad = any(self._is_bad(part_in(image.frame)) for image in images)
        verdict = "FAIL" if is_bad else "PASS"
        return Outcome(replace(_BLANK, part=name, verdict=verdict, error=None, cause=None), images)


class SimulatedDisk:
    """Stands in for the recorder, and outlives the station's runs.

    Attributes:
        passes: for each part, the names under which a PASS on its own images is on record.
        records: how many records each ticket has, by its id.
    """

    originals = None

    def __init__(self, world):
        self.world, self.passes, self.records = world, {}, Counter()
        self.verdicts = Counter()
        self.history = self.recipes = self
        self._full_until = 0.0

    def expect(self, rules):
        pass

    def recorded_ids(self, ids):
        return {each for each in ids if each in self.records}

    def record(self, outcome, files):
        world, (result, images) = self.world, outcome
        if world.strikes("full disk"):
            self._full_until = world.now + world.between(0.1, 5)
        is_killed = world.strikes("kill at a record")
        if is_killed and world.chance.random() < 0.5:
            raise Killed
        self.record_alone(result)
        if result.passed:
            parts = {part_in(image.frame) for image in images}
            if len(parts) > 1:
                # Raised here, the ledger would take it for a fault of the disk.
                world.after(0, self._report_mixed_pass, parts)
                return result
            self.passes.setdefault(parts.pop(), set()).add(result.part)
        if is_killed:
            raise Killed
        return result

    def record_alone(self, result):
        if self.world.now < self._full_until:
            raise OSError(errno.ENOSPC, "No space left on device")
        if WITHDRAWS not in result.tags:
            self.records[result.id] += 1
            self.verdicts[result.verdict] += 1

    def close(self):
        pass

    def _report_mixed_pass(self, parts):
        world = self.world
        raise WrongPassError(
            f"a PASS at {world.now:.3f} s has images of the parts {sorted(parts)}: {world.scenario}"
        )


class SimulatedStation:
    """The station's computer. `run` is the present process, which may be dead."""

    def __init__(self, plant, folder):
        self.plant, self.world = plant, plant.world
        stated = Settings.checked(output="out", jobs={"number": 1, "recipe": "recipe.toml"})
        disk_limits = stated.disk.model_copy(update={"warn_mb": 0, "stop_mb": 0})
        self.settings = stated.model_copy(update={"output": folder, "disk": disk_limits})
        self.disk = SimulatedDisk(self.world)
        self.taken = []
        self.run = None

    def start(self):
        for camera in self.plant.cameras:
            camera.on_station_start()
        self.run = StationRun(self)
        for camera in self.plant.cameras:
            if not camera.is_connected:
                self.lose_camera(camera)

    def kill(self):
        if self.run.is_alive:
            self.run.die()
            self.world.after(self.world.chance.choice([0.02, 0.3, 1, 5]), self.start)

    def lose_camera(self, camera):
        if self.run.is_alive:
            self.run.alarms.set(f"camera_lost:{camera.name}", "It is lost", "", stops_line=True)
            self.run.line.lose_camera(camera.view, "it was lost")
            self.run.work()

    def regain_camera(self, camera):
        self.run.alarms.clear(f"camera_lost:{camera.name}")


class StationRun:
    """One run, from a start to a kill. It is what a `Link` takes for its station."""

    job_number = 1
    challenges = SimpleNamespace(is_due=False, is_awaited=False)
    supervisor = SimpleNamespace(start=lambda title, work: None)

    def __init__(self, station):
        self.station, self.plant, self.world = station, station.plant, station.world
        scenario, clock = self.world.scenario, self.world.clock
        self.settings = station.settings
        self.is_alive = True
        self.alarms = Alarms(lambda: None)
        self.repeats = RepeatedFrames()
        engine = ReadingEngine(self.plant.is_bad)
        self.job = Job(self.settings.jobs[0], engine)
        hooks = LineHooks(lambda: self.job, self._why_not_ready, dict, self._on_taken)
        cameras = [PairedCamera(f"camera{n}", each) for n, each in enumerate(scenario.cameras)]
        self.line = Line(hooks, cameras, scenario.timing, 32, self.alarms, clock)
        self.ledger = Ledger(self.settings, self.alarms, station.disk, clock)
        if self.ledger.open_parts.awaits_files:
            self.line.inherit_debt()
        self.link = Link(self, "simulated", clock=clock)
        self.link.on_change = self.plant.on_signals_changed
        self.link.start()
        self.signals_writer = None  # The Modbus carrier of the two blocks makes it.
        self._in_hand, self._have_examined, self._is_recording = {}, set(), False
        self._wakes_at = math.inf
        self._beat()

    def die(self):
        self.is_alive = False
        self.ledger.open_parts._file.close()  # As the system does, with nothing more written.

    # What a link calls

    @property
    def is_ready(self):
        return self.alarms.stopping is None

    def trigger(self, part, tags, challenge):
        try:
            return self.line.trigger(part, tags).future
        finally:
            self.world.after(0, self.work)

    def report_missed_trigger(self, part, reason):
        self.line.miss_trigger()
        self.world.after(0, self.work)

    def raise_alarm(self, code, message, cure):
        self.alarms.set(code, message, cure)

    def clear_alarm(self, code):
        self.alarms.clear(code)

    # What the cameras' threads do

    def answer(self, view, ticket, frame, asked_at):
        if not self.line.answer(view, ticket, frame, asked_at):
            tickets.remember_unjudged(self.repeats, frame)
        self.work()

    def arrive(self, view, frame):
        if not self.line.arrive(view, frame):
            tickets.remember_unjudged(self.repeats, frame)
        self.work()

    # What the other threads do

    def work(self):
        """Give the judging and the delivering thread their next parts, if they are idle."""
        if not self.is_alive:
            return
        world = self.world
        for judge, next_part in enumerate([self.line.next_to_judge, self.line.next_to_help_with]):
            if judge not in self._in_hand and (ticket := next_part()):
                self._in_hand[judge] = ticket, ticket.examined()
                is_slow = world.strikes("slow detector")
                world.after(world.between(0.3, 4) if is_slow else 0.01, self._judge, judge)
        if self._is_recording:
            return
        if ticket := self.line.next_settled():
            self._is_recording = True
            is_slow = world.strikes("slow disk")
            world.after(world.between(0.3, 4) if is_slow else 0.002, self._deliver, ticket)
        elif (moment := self.line.next_change_at) < min(self._wakes_at, world.now + 0.51):
            self._wakes_at = moment
            world.at(moment, self._wake)

    def _wake(self):
        self._wakes_at = math.inf
        self.work()

    def _judge(self, judge):
        """A judge has examined its part. It concludes that once the earlier parts are concluded."""
        if self.is_alive:
            self._have_examined.add(judge)
            while (first := next(iter(self._in_hand), None)) in self._have_examined:
                self._have_examined.remove(first)
                ticket, examined = self._in_hand.pop(first)
                self.line.judged(ticket, ticket.concluded(examined, self.repeats))
            self.work()

    def _deliver(self, ticket):
        if not self.is_alive:
            return
        try:
            outcome = ticket.final_outcome()
            result = self.ledger.record(ticket, outcome, awaits_files=self.line.awaits_files)
        except Killed:
            self.station.kill()
            return
        ticket.future.set_result(result)
        self.plant.on_signals_changed()
        self._is_recording = False
        self.work()

    def _beat(self):
        if not self.is_alive:
            return
        if not self.is_ready:
            for camera in self.plant.cameras:
                self.line.flush_if_needed(camera.view, camera.flush)
            self.line.tick()
            if "cannot_record" in self.alarms:
                self.ledger.look_after_disk()
        self.link.look()
        self.work()
        self.world.after(_HEARTBEAT_SECONDS, self._beat)

    def _why_not_ready(self):
        alarm = self.alarms.stopping
        return None if alarm is None else alarm.message

    def _on_taken(self, ticket):
        if ticket.tags["source"] == "trigger":
            self.plant.announced.add(self.plant.in_view)
            for camera in self.plant.cameras:
                camera.ask(self, ticket)
        self.station.taken.append(ticket.id)
        self.ledger.open_parts.note(ticket.id, ticket.part, ticket.tags)
