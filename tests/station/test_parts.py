"""From a trigger or an image to a result: once, in order, and on record first."""

import threading

import numpy as np
import pytest
from station_bench import (
    BAD,
    BAD_PNG,
    GOOD,
    HandCamera,
    alarm_codes,
    find_spots,
    records,
    write_station,
)
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.station.errors import BusyError, NotReadyError


class Gate:
    """A detector that waits until it is let through."""

    def __init__(self):
        self.entered, self.open = threading.Event(), threading.Event()

    def __call__(self, image):
        self.entered.set()
        self.open.wait(WAIT)
        return find_spots(image)


def test_triggers_get_their_results_in_order_with_their_names(tmp_path):
    with bw.Station(write_station(tmp_path)) as station:
        futures = [station.trigger(number) for number in range(6)]
        results = [future.result(WAIT) for future in futures]
    assert [(r.part, r.verdict) for r in results] == [
        (str(number), "FAIL" if number % 2 else "PASS") for number in range(6)
    ]
    assert records(tmp_path) == [result.as_json() for result in results]


def test_many_callers_each_get_the_verdict_on_their_own_image(tmp_path):
    verdicts = {}

    def send(caller):
        for number in range(20):
            image = BAD if (caller + number) % 2 else GOOD
            verdicts[caller, number] = station.submit(image).result(WAIT).verdict

    with bw.Station(write_station(tmp_path), models={1: find_spots}) as station:
        threads = [threading.Thread(target=send, args=[caller]) for caller in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert len(verdicts) == len({record["id"] for record in records(tmp_path)}) == 80
    assert all((verdict == "FAIL") == sum(key) % 2 for key, verdict in verdicts.items())


def test_the_record_is_on_disk_before_a_subscriber_hears(tmp_path):
    on_disk = []
    with bw.Station(write_station(tmp_path)) as station:
        station.subscribe(lambda result: 1 / 0)
        unsubscribe = station.subscribe(lambda result: on_disk.append(records(tmp_path)[-1]["id"]))
        first = station.trigger().result(WAIT)
        unsubscribe()
        station.trigger().result(WAIT)
    assert on_disk == [first.id]


@pytest.mark.parametrize(
    ("image", "verdict"),
    [(BAD_PNG, "FAIL"), (BAD_PNG[:60], "ERROR"), (b"", "ERROR"), (None, "ERROR")],
)
def test_what_is_handed_in_gets_a_record_whatever_it_is(tmp_path, image, verdict):
    with bw.Station(write_station(tmp_path)) as station:
        assert station.submit(image).result(WAIT).verdict == verdict


def test_a_caller_cannot_name_a_file(tmp_path):
    with bw.Station(write_station(tmp_path)) as station, pytest.raises(TypeError, match="bytes"):
        station.submit(str(tmp_path / "samples" / "1_good.png"))


def test_a_full_queue_refuses_at_once_and_loses_nothing(tmp_path):
    gate = Gate()
    with bw.Station(write_station(tmp_path, queue_size=3), models={1: gate}) as station:
        futures = [station.submit(GOOD, number) for number in range(3)]
        with pytest.raises(BusyError):
            station.submit(GOOD, "one too many")
        assert not futures[0].cancel()
        gate.open.set()
    assert [record["part"] for record in records(tmp_path)] == ["0", "1", "2"]
    assert all(future.result(0).passed for future in futures)


def test_a_station_that_is_not_running_takes_no_part(tmp_path):
    station = bw.Station(write_station(tmp_path))
    with pytest.raises(NotReadyError, match="not been started"):
        station.trigger()
    with station:
        assert station.is_ready
    with pytest.raises(NotReadyError, match="stopped"):
        station.trigger()
    assert not station.is_alive


def test_a_hung_detector_gives_errors_until_it_comes_back(tmp_path):
    gate = Gate()
    with bw.Station(write_station(tmp_path, deadline=0.3), models={1: gate}) as station:
        results = [f.result(WAIT) for f in [station.submit(GOOD), station.submit(GOOD)]]
        assert [result.cause for result in results] == ["deadline_missed"] * 2
        wait_until(lambda: "worker_hung" in alarm_codes(station))
        assert not station.is_alive
        assert not station.is_ready
        gate.open.set()
        wait_until(lambda: station.is_ready and station.is_alive)
    assert [record["verdict"] for record in records(tmp_path)] == ["ERROR"] * 2


def test_a_detector_that_exits_leaves_an_error_and_a_dead_station(tmp_path):
    def leave(image):
        raise SystemExit(3)

    with bw.Station(write_station(tmp_path, deadline=0.3), models={1: leave}) as station:
        assert station.submit(GOOD).result(WAIT).verdict == "ERROR"
        wait_until(lambda: not station.is_alive)
        assert "SystemExit" in station.status().why_not_ready


def test_a_pass_that_the_disk_made_late_is_taken_back(tmp_path, monkeypatch):
    file = write_station(tmp_path, deadline=1)
    with bw.Station(file, models={1: find_spots}) as station:
        stalls = [1.1]
        monkeypatch.setattr("os.fsync", lambda _: stalls and threading.Event().wait(stalls.pop()))
        result = station.submit(GOOD).result(WAIT)
        assert "slow_disk" in alarm_codes(station)
    late, error = records(tmp_path)
    assert (result.cause, result.id) == ("deadline_missed", error["id"])
    assert error["tags"]["withdraws"] == late["id"]
    with bw.Station(file, models={1: find_spots}) as station:
        assert (station.status().counts.passed, station.status().counts.errors) == (0, 1)


def test_the_live_view_uses_up_no_part(tmp_path):
    with bw.Station(write_station(tmp_path)) as station:
        view = wait_until(lambda: station.live_view("top"))
        assert np.array_equal(view.image, GOOD)
        assert view.measures["brightness"] == 0
        assert view.jpeg().startswith(b"\xff\xd8")
        assert station.trigger().result(WAIT).images[0].file == "top/1_good.png"


def test_a_service_that_cannot_start_leaves_nothing_open(tmp_path):
    events = []

    class Service:
        def __init__(self, name):
            self.name = name

        def start(self):
            if self.name == "second":
                raise OSError("the port is taken")

        def stop(self):
            events.append(self.name)

    threads = threading.active_count()
    station = bw.Station(write_station(tmp_path, cameras=""), cameras=[HandCamera()])
    station.add_service(Service("first"))
    station.add_service(Service("second"))
    with pytest.raises(OSError, match="taken"):
        station.start()
    assert events == ["first"]
    assert threading.active_count() <= threads
    with bw.Station(tmp_path / "station.toml") as again:
        assert again.is_ready


def test_subscribers_learn_when_a_service_stops_the_line(tmp_path):
    seen = []
    with bw.Station(write_station(tmp_path)) as station:
        station.subscribe(on_status=seen.append)
        station.raise_alarm("guard", "The guard is open", "Close it", stops_line=True)
        wait_until(lambda: seen and seen[-1].why_not_ready == "The guard is open")
        station.reset_faults(by="test")
        assert not station.is_ready
        station.clear_alarm("guard")
        wait_until(lambda: seen[-1].ready)
    assert not seen[-1].ready


def test_two_stations_cannot_share_an_output(tmp_path):
    file = write_station(tmp_path)
    with bw.Station(file) as first:
        with pytest.raises(FileExistsError, match="another run"):
            bw.Station(file).start()
        assert first.trigger().result(WAIT).passed
