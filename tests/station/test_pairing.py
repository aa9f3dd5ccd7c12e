"""The hardware feed on a simulated clock, against cameras that drop, delay and double frames."""

import logging
import os
import random
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from station_bench import HandCamera

from boxwright.station.alarms import Alarms
from boxwright.station.errors import NotReadyError
from boxwright.station.feeds import hardware
from boxwright.station.tickets import Ticket

WINDOW, PAUSE, DEADLINE = 0.1, 1.0, 0.8
TRANSFER = 0.02


class Bench:
    """Stands in for the intake and the line. A frame is the number of the part that it shows."""

    def __init__(self):
        self.settings = SimpleNamespace(view_window=WINDOW, resync_pause=PAUSE, deadline=DEADLINE)
        self.alarms, self.line, self.now, self.tickets = Alarms(lambda: None), self, 0.0, []

    def take(self, part, tags, views, cameras):
        if self.alarms.stopping:
            raise NotReadyError
        self.tickets.append(Ticket(part, None, {}, self.now + DEADLINE, views, cameras))
        return self.tickets[-1]

    def take_unasked(self, cameras, fault):
        views = [None] * len(cameras)
        self.tickets.append(
            Ticket(None, None, {}, self.now + DEADLINE, views, cameras, fault=fault)
        )
        return self.tickets[-1]

    def give(self, ticket, view, frame, hold_until):
        if not ticket.is_done:
            ticket.views[view], ticket.held_until = frame, hold_until

    def fail(self, ticket, fault):
        if not ticket.is_done:
            ticket.fault = fault

    def move_to(self, now):
        self.now = now
        for ticket in self.tickets:
            is_whole = not ticket.missing_cameras and now >= ticket.held_until
            ticket.is_done = bool(ticket.is_done or ticket.fault or is_whole or now >= ticket.due)


def judged(events, camera_count):
    """Play (time, view or None for a trigger, part) and return the tickets that get a verdict."""
    bench = Bench()
    cameras = [HandCamera(str(view), "hardware") for view in range(camera_count)]
    with patch.object(hardware, "time", SimpleNamespace(monotonic=lambda: bench.now)):
        feed = hardware.HardwareFeed(cameras, bench)
        for now, view, part in sorted(events, key=lambda event: event[0]):
            bench.move_to(now)
            if view is not None:
                feed.on_frame(view, part)
            else:
                with suppress(NotReadyError):
                    feed.trigger(part, None)
    return [t for t in bench.tickets if t.fault is None and not t.missing_cameras]


SOUND = [[TRANSFER]]
# The delays with which a camera delivers one part's frame: sound, lost, doubled, or late.
UNSOUND = SOUND * 4 + [[], [TRANSFER, 0.03], [0.09], [0.32], [0.62]]
GAPS = [0.3, 0.6, 2.0]


def random_line(rng, cameras, trigger_delays, gaps):
    events, now = [], 0.0
    for part in range(6):
        now += rng.choice(gaps)
        if trigger_delays:
            events.append((now + rng.choice(trigger_delays), None, part))
        for view, deliveries in enumerate(cameras):
            events += [(now + delay, view, part) for delay in rng.choice(deliveries)]
    return events


@pytest.mark.parametrize(
    ("cameras", "trigger_delays", "gaps"),
    [
        ([SOUND, UNSOUND], [], GAPS),
        ([SOUND, UNSOUND], [0], GAPS),
        ([UNSOUND], [0], GAPS),
        ([SOUND], [0, 0, 0.05], GAPS),
        # Only a deadline that ends before the next part comes is proof against two faults at once.
        ([UNSOUND, UNSOUND], [0, 0, 0.05], [0.9, 2.0]),
    ],
)
def test_no_verdict_is_given_on_another_parts_frame(cameras, trigger_delays, gaps, caplog):
    caplog.set_level(logging.ERROR)
    rng, verdicts = random.Random(0), 0
    for _ in range(int(os.environ.get("BOXWRIGHT_EXAMPLES", 100)) * 7):
        events = random_line(rng, cameras, trigger_delays, gaps)
        for ticket in judged(events, len(cameras)):
            verdicts += 1
            assert len(set(ticket.views)) == 1, events
            assert ticket.part in (None, ticket.views[0]), events
    assert verdicts > 300


@pytest.mark.parametrize("trigger_delays", [[], [0]])
@pytest.mark.parametrize("cameras", [[SOUND], [SOUND, [[0.03], [0.09]], SOUND]])
def test_a_sound_line_has_every_part_judged(cameras, trigger_delays):
    events = random_line(random.Random(0), cameras, trigger_delays, GAPS)
    assert len(judged(events, len(cameras))) == 6
