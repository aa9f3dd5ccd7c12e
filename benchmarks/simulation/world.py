"""The virtual clock, and the `Scenario` that says what plant there is and what goes wrong in it."""

import heapq
import itertools
import random
from dataclasses import dataclass, replace

from boxwright.station.pairing import Delivery, Timing

# The chance of each fault, for one frame, message or part.
FAULTS = {
    "lost frame": 0.006,
    "failed frame": 0.004,
    "late frame": 0.006,
    "stalled camera": 0.002,
    "doubled frame": 0.004,
    "replayed frame": 0.004,
    "one file behind": 0.003,
    "old file": 0.003,
    "lost camera": 0.001,
    "delayed message": 0.002,
    "lost message": 0.001,
    "torn block": 0.01,
    "pulled cable": 0.003,
    "PLC restart": 0.004,
    "station restart": 0.003,
    "kill at a record": 0.002,
    "slow detector": 0.01,
    "slow disk": 0.003,
    "full disk": 0.001,
}
# The one requirement on the plant is that no other part is in view for the trigger's window.
_MARGIN = 0.02
_USUAL_TIMING = Timing(deadline=2.0, trigger_window=0.25)


class WrongPassError(AssertionError):
    """A part was let through on something else than its own PASS."""


class StuckError(AssertionError):
    """The faults have stopped, and good parts still do not pass."""


@dataclass(frozen=True)
class Scenario:
    """One plant. Times are in seconds.

    Attributes:
        cameras: each one's `Delivery`.
        program: "cyclic", "steps", or None for a line without a PLC's triggers.
        blocks: "s7", "logix" or "modbus", if a cyclic program uses the two blocks.
        wire: what fires the cameras that are not asked: a light "barrier", or the "plc".
        poll: the PLC's time between two exchanges with the station.
        in_view: how long a part stays in view, unless the PLC stops the belt for it.
        gap: the least time with no part in view.
        numbers: a step sequence starts its part numbers again after so many.
        faults: the chance of each.
        holds_unannounced: whether a wired camera may keep back the frame of a part that the station
            was never told of, and send it for the next. No station can tell that from a sound one.
    """

    seed: int
    cameras: tuple[Delivery, ...]
    program: str | None = "cyclic"
    wire: str = "plc"
    poll: float = 0.02
    in_view: float = 0.2
    gap: float = 0.3
    numbers: int = 1000
    timing: Timing = _USUAL_TIMING
    faults: dict = None
    holds_unannounced: bool = False
    blocks: str | None = None

    @classmethod
    def at_random(cls, seed):
        """Draw a plant that meets the requirement, with all kinds of fault."""
        chance = random.Random(seed)
        kind = chance.choice([*Delivery, Delivery.ASKED, Delivery.WIRED])
        cameras = [kind] * (1 if kind is Delivery.FREE else chance.randint(1, 3))
        partners = {Delivery.WIRED: Delivery.WIRED_FILES, Delivery.ASKED: Delivery.TRIGGERED_FILES}
        if len(cameras) > 1 and kind in partners and chance.random() < 0.2:
            cameras[0] = partners[kind]
        is_wired = kind in (Delivery.WIRED, Delivery.WIRED_FILES)
        program = chance.choice(["cyclic", "steps"] * 4 + [None] * is_wired)
        wire = "barrier" if is_wired and program != "steps" and chance.random() < 0.6 else "plc"
        is_asked = set(cameras) == {Delivery.ASKED}
        poll = chance.choice([0.005, 0.02, 0.05] + [0.25] * is_asked)
        window = chance.choice([0.25, 0.25, 0.5, None])
        timing = Timing(chance.choice([1.5, 3.0, 10.0]), window)
        scenario = cls(
            seed,
            tuple(cameras),
            program=None if kind is Delivery.FREE else program,
            wire="barrier" if program is None else wire,
            poll=poll,
            in_view=0.1 + 3 * poll,
            gap=max(timing.window + _MARGIN, 4 * poll),
            numbers=chance.choice([1, 4, 1000]),
            timing=timing,
        )
        scenario = scenario.with_faults(*FAULTS, times=chance.choice([0.3, 1, 3]))
        blocks = chance.choice([None, "s7", "logix", "modbus"])
        return replace(scenario, blocks=blocks if scenario.program == "cyclic" else None)

    def with_faults(self, *names, times=1):
        """Return the scenario with these faults alone, so many times as often as usual."""
        return replace(self, faults={name: FAULTS[name] * times for name in names})


class World:
    """Runs calls in the order of their times. Those at one time run as they were made."""

    def __init__(self, scenario):
        self.scenario = scenario
        self.now = 0.0
        self.chance = random.Random(scenario.seed)
        self.faults = scenario.faults or {}
        self.injected = dict.fromkeys(FAULTS, 0)
        self._calls = []
        self._order = itertools.count()

    def clock(self):
        return self.now

    def at(self, moment, function, *arguments):
        heapq.heappush(self._calls, (moment, next(self._order), function, arguments))

    def after(self, seconds, function, *arguments):
        heapq.heappush(self._calls, (self.now + seconds, next(self._order), function, arguments))

    def strikes(self, fault):
        """Whether this fault happens now."""
        if self.chance.random() >= self.faults.get(fault, 0):
            return False
        self.injected[fault] += 1
        return True

    def between(self, least, most):
        return least + (most - least) * self.chance.random()

    def run_until(self, is_over):
        calls = self._calls
        while not is_over():
            moment, _, function, arguments = heapq.heappop(calls)
            if moment > self.now:
                self.now = moment
            function(*arguments)
