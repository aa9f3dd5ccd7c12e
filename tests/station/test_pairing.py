"""The hardware feed on a simulated clock, against cameras that drop, delay and double frames."""

from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st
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


# The delays with which one camera delivers one part's frame: sound, lost, doubled, or late.
deliveries = st.sampled_from([[TRANSFER]] * 4 + [[], [TRANSFER, 0.03], [0.09], [0.32], [0.62]])
gaps = st.sampled_from([0.3, 0.6, 2.0])


@settings(max_examples=200)
@given(st.lists(st.tuples(gaps, deliveries), max_size=8), st.booleans())
def test_one_unsound_camera_never_mixes_two_parts(parts, is_triggered):
    events, now = [], 0.0
    for part, (gap, delays) in enumerate(parts):
        now += gap
        events += [(now, None, part)] * is_triggered
        events += [(now + TRANSFER, 0, part), *((now + delay, 1, part) for delay in delays)]
    for ticket in judged(events, 2):
        assert ticket.views[0] == ticket.views[1]
        assert ticket.part in (None, ticket.views[0])


trigger_delays = st.sampled_from([0, 0, 0.05])
unsound_frames = st.tuples(gaps, deliveries, st.just(0))
late_triggers = st.tuples(gaps, st.just([TRANSFER]), trigger_delays)
# Only a deadline that ends before the next part comes is proof against both faults together.
both_faults = st.tuples(st.sampled_from([0.9, 2.0]), deliveries, trigger_delays)


@settings(max_examples=300)
@given(st.one_of([st.lists(p, max_size=8) for p in (unsound_frames, late_triggers, both_faults)]))
def test_a_number_never_goes_to_another_parts_frame(parts):
    events, now = [], 0.0
    for part, (gap, delays, trigger_delay) in enumerate(parts):
        now += gap
        events += [(now + trigger_delay, None, part), *((now + delay, 0, part) for delay in delays)]
    for ticket in judged(events, 1):
        assert ticket.part in (None, ticket.views[0])


@given(st.lists(gaps, max_size=8), st.booleans(), st.integers(1, 3))
def test_a_sound_line_has_every_part_judged(part_gaps, is_triggered, camera_count):
    events, now = [], 0.0
    for part, gap in enumerate(part_gaps):
        now += gap
        events += [(now, None, part)] * is_triggered
        events += [(now + TRANSFER * (view + 1), view, part) for view in range(camera_count)]
    assert len(judged(events, camera_count)) == len(part_gaps)
