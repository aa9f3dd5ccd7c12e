"""A real station that polls Snap7's C++ server, cm-ethernetip's controller and cpppo's."""

import itertools
import struct
import subprocess
import sys
import time
from contextlib import closing

import pytest
from pylogix import PLC
from skipping import skip_outside_ci
from station_bench import alarm_codes, find_spots, records, write_station
from waiting import WAIT, wait_until

import boxwright as bw
from benchmarks import plc_peers
from benchmarks.plc_blocks import soak
from benchmarks.plc_peers import Snap7Server, free_port
from benchmarks.plc_relay import FAULTS, Relay
from boxwright.plc.playing.memories import LogixMemory
from boxwright.plc.polled.connection import PlcError
from boxwright.plc.polled.logix import LogixConnection
from boxwright.plc.polled.s7 import S7Connection
from boxwright.plc.polled.service import TimedConnection
from boxwright.station.checking import check_station
from boxwright.station.service_tables import LogixTable, S7Table
from boxwright.workers import Supervisor

TRIGGER, RESULT_ACK = 1, 2
READY, TRIGGER_ACK, RESULT_VALID, PASS, MISSED = 1, 2, 4, 8, 64
BOTH = pytest.mark.parametrize("carrier", ["s7", "logix"])


def need_snap7():
    if plc_peers.snap7_library() is None:
        skip_outside_ci("python-snap7 2.1 is not installed. `make test` does that")


class HandPlc:
    """Sets words by hand, by the manual's table and with none of the station's packing."""

    def __init__(self, carrier):
        self.carrier, self.port, self.sequence = carrier, free_port(), 0
        if carrier == "s7":
            need_snap7()
        is_s7 = carrier == "s7"
        self.memory = Snap7Server(self.port) if is_s7 else LogixMemory(LogixTable(port=self.port))
        self._order = ">" if is_s7 else "<"
        self.relay = Relay(self.port, timeout=0.1)

    def table(self, timeout=WAIT):
        return f"[{self.carrier}]\nport = {self.relay.port}\ntimeout = {timeout}"

    def write(self, bits, part=0, serial=b"", *, is_torn=False):
        self.sequence += 1
        words = self.sequence, bits, part, serial, self.sequence - is_torn
        self.memory.write_commands(struct.pack(f"{self._order}3i52x48s12xi", *words))

    def words(self):
        return struct.unpack(f"{self._order}32i", self.memory.read_signals())

    def wait(self, bits):
        return wait_until(lambda: (words := self.words())[1] & bits == bits and words)

    def close(self):
        self.relay.close()
        self.memory.close()


@pytest.fixture
def plc(carrier, stack):
    return stack.enter_context(closing(HandPlc(carrier)))


def finding(folder, table):
    station = bw.Station(write_station(folder, table), models={1: find_spots, 2: find_spots})
    return check_station(station)[-1]


def alarm_of(station):
    alarms = (alarm for alarm in station.status().alarms if alarm.code.startswith("plc_link"))
    return next(alarms, None)


@BOTH
def test_a_part_goes_through_with_its_serial_number(plc, start, tmp_path):
    start(plc.table())
    plc.wait(READY)
    plc.write(TRIGGER, 70000, b"SN-1042")
    words = plc.wait(TRIGGER_ACK | RESULT_VALID | PASS)
    assert words[2:8] == (70000, 1, 1, 0, 1, 0)
    assert words[0] == words[31]
    (record,) = records(tmp_path)
    assert (record["part"], record["tags"]["part_number"]) == ("SN-1042", 70000)


@BOTH
def test_a_station_that_stops_withdraws_its_pass(plc, start):
    station = start(plc.table())
    plc.wait(READY)
    plc.write(TRIGGER, 1)
    plc.wait(PASS)
    station.close()
    assert plc.words()[1] & (READY | RESULT_VALID | PASS) == 0
    assert plc.words()[2:4] == (0, 0)


@BOTH
def test_a_trigger_that_is_high_at_the_start_is_missed(plc, start, tmp_path):
    station = start(plc.table())
    plc.wait(READY)
    plc.write(TRIGGER, 1)
    plc.wait(RESULT_VALID)
    station.close()
    start(plc.table())
    assert not plc.wait(MISSED)[1] & (TRIGGER_ACK | RESULT_VALID)
    assert len(records(tmp_path)) == 1


@BOTH
def test_a_trigger_from_while_the_connection_was_down_is_missed(plc, start):
    station = start(plc.table())
    plc.wait(READY)
    plc.relay.target = free_port()
    plc.relay.next_faults = ["cut and closed"]
    assert "does not answer" in wait_until(lambda: alarm_of(station)).message
    plc.write(TRIGGER, 1)
    plc.relay.target = plc.port
    assert not plc.wait(MISSED)[1] & TRIGGER_ACK
    wait_until(lambda: alarm_of(station) is None)


@pytest.mark.parametrize("carrier", ["logix"])
def test_a_block_that_stays_torn_is_an_alarm_and_no_trigger(plc, start):
    station = start(plc.table())
    plc.wait(READY)
    plc.write(TRIGGER, 1, is_torn=True)
    assert "Words 0 and 31" in wait_until(lambda: alarm_of(station)).message
    assert not plc.words()[1] & TRIGGER_ACK


@BOTH
@pytest.mark.parametrize("fault", [each for each in FAULTS if each != "delayed reply"])
def test_an_unsound_reply_is_never_taken_and_never_holds_the_station_up(plc, fault):
    table = {"s7": S7Table, "logix": LogixTable}[plc.carrier](port=plc.relay.port, timeout=WAIT)
    connection = (S7Connection if plc.carrier == "s7" else LogixConnection)(table)
    timed = TimedConnection(connection, table)
    blocks = []

    def read_through_the_fault():
        with timed.opened(Supervisor()):
            for part in range(7):  # The relay remembers these replies.
                plc.write(0, part)
                timed.call(connection.read, "commands")
            plc.write(0, 77)
            plc.relay.next_faults, timed._table = [fault], table.model_copy(update={"timeout": 0.1})
            blocks.append(timed.call(connection.read, "commands"))
            raise PlcError("It has read on", "")

    with pytest.raises(PlcError):
        read_through_the_fault()
    may_read_on = (plc.carrier, fault) == ("s7", "repeated reply")  # It skips an earlier reply.
    assert all(may_read_on and block[8:12] == (77).to_bytes(4) for block in blocks)
    assert plc.relay.connections == 1


@pytest.mark.parametrize("carrier", ["logix"])
def test_pylogix_does_not_connect_again_by_itself(plc):
    connection = LogixConnection(LogixTable(port=plc.relay.port))
    connection.open()
    connection.cut()
    for _ in range(2):
        with pytest.raises(Exception, match="the connection has ended"):
            connection.read("commands")
    assert plc.relay.connections == 1


@pytest.mark.parametrize("carrier", ["logix"])
def test_a_second_station_leaves_the_first_ones_block_alone(plc, start, tmp_path):
    start(plc.table())
    plc.wait(READY)
    path = write_station(tmp_path / "copy", plc.table())
    with bw.Station(path, models={1: find_spots, 2: find_spots}) as second:
        assert "Something else writes" in wait_until(lambda: alarm_of(second)).message


@pytest.mark.parametrize("carrier", ["logix"])
def test_a_station_gives_way_to_one_that_has_also_found_the_block_free(plc, start):
    station = start(plc.table())
    plc.wait(READY)
    sequences = itertools.count(10**6)

    def write_as_the_other_station():
        sequence = next(sequences)
        plc.memory._signals.set_data(struct.pack("<i120xi", sequence, sequence))
        return alarm_of(station)

    assert "Something else writes" in wait_until(write_as_the_other_station).message


@BOTH
def test_the_check_finds_both_blocks_and_writes_nothing(plc, tmp_path):
    subject, level, message, *_ = finding(tmp_path, plc.table())
    assert (subject, level) == (plc.carrier, "ok")
    assert "Writing was not tried" in message
    assert not any(plc.words())


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ({1: 128}, "has no DB2"),
        ({1: 64, 2: 128}, "DB1 is shorter than 128 bytes"),
        ({1: 128, 2: 256}, "DB2 is longer than 128 bytes"),
    ],
)
def test_a_wrong_data_block_is_named_and_left_alone(sizes, cause, start, stack, tmp_path):
    need_snap7()
    port = free_port()
    server = stack.enter_context(closing(Snap7Server(port, sizes)))
    table = f"[s7]\nport = {port}\ntimeout = {WAIT}"
    _, level, message, *_ = finding(tmp_path, table)
    assert level == "error"
    assert cause in message
    station = start(table)
    alarm = wait_until(lambda: alarm_of(station))
    assert cause in alarm.message
    assert "Array[0..31] of DInt" in alarm.cure
    assert not any(any(block.raw) for block in server.blocks.values())


@pytest.mark.parametrize("carrier", ["s7"])
def test_a_cpu_in_stop_is_an_alarm_until_it_runs(plc, start, tmp_path):
    plc.memory.set_mode(plc_peers.STOP)
    assert finding(tmp_path, plc.table()).message.endswith("not run. Switch the CPU to RUN")
    station = start(plc.table())
    assert "is in STOP" in wait_until(lambda: alarm_of(station)).message
    plc.memory.set_mode(plc_peers.RUN)
    wait_until(lambda: "plc_link:s7" not in alarm_codes(station))


@pytest.mark.parametrize("carrier", ["s7"])
def test_put_get_that_is_switched_off_is_named(plc, tmp_path):
    """No server here has that switch, so the relay refuses each read as an S7-1200 does."""

    def refuse_reads(request, reply):
        if request[7:9] != b"\x32\x01" or request[17] != 4:
            return reply
        return bytes.fromhex("03000013 02f080 3202 0000") + request[11:13] + bytes(4) + b"\x81\x04"

    plc.relay.tamper = refuse_reads
    assert "PUT/GET is switched off in the PLC. In TIA" in finding(tmp_path, plc.table()).message


@pytest.mark.parametrize("carrier", ["logix"])
def test_a_controller_in_program_mode_is_named(plc, tmp_path):
    def in_program_mode(request, reply):
        return reply[:-2] + b"\x70\x30" if request.endswith(b"\x30\x05") else reply

    plc.relay.tamper = in_program_mode
    assert "is in Program mode" in finding(tmp_path, plc.table()).message


def test_a_plc_that_is_not_there_is_named(tmp_path):
    port = free_port()
    _, level, message, *_ = finding(tmp_path, f"[s7]\nport = {port}")
    assert level == "error"
    assert f"127.0.0.1:{port} does not answer" in message
    assert "rack and slot" in message


@pytest.fixture(scope="module")
def cpppo_port():
    port = free_port()
    tags = ["C=DINT[32]", "S=DINT[32]", "Short=DINT[16]", "Long=DINT[64]", "Reals=REAL[32]"]
    words = ["-m", "cpppo.server.enip", "--no-udp", "--address", f"127.0.0.1:{port}", *tags]
    with subprocess.Popen([sys.executable, *words], stderr=subprocess.DEVNULL) as server:
        with client_of(port) as client:
            wait_until(lambda: client.Read("C").Status == "Success" or time.sleep(0.1))
        yield port
        server.kill()


def client_of(port):
    client = PLC("127.0.0.1", port=port, timeout=WAIT)
    client.conn.msg_socket.close()
    return client


def cpppo_table(port, signals):
    tags = f'commands_tag = "C"\nsignals_tag = "{signals}"'
    return f"[logix]\nport = {port}\n{tags}\ntimeout = {WAIT}\npoll_seconds = 0.1"


def test_a_part_goes_through_cpppo(cpppo_port, start):
    start(cpppo_table(cpppo_port, "S"))
    with client_of(cpppo_port) as client:
        wait_until(lambda: client.Read("S[1]").Value & READY)
        client.Write("C", [1, TRIGGER, 42, *[0] * 28, 1])
        wait_until(lambda: client.Read("S[1]").Value & PASS)
        assert client.Read("S[2]").Value == 42


@pytest.mark.parametrize(
    ("tag", "cause"),
    [("Short", "is shorter than 32"), ("Long", "is longer than 32"), ("Reals", "not of the type")],
)
def test_a_wrong_tag_is_named(cpppo_port, tag, cause, tmp_path):
    message = finding(tmp_path, cpppo_table(cpppo_port, tag)).message
    assert cause in message
    assert "DINT[32]" in message


@pytest.mark.parametrize("carrier", ["logix"])
def test_a_missing_tag_is_named(plc, tmp_path):
    table = f'{plc.table()}\nsignals_tag = "Other"'
    assert "The PLC has no tag Other" in finding(tmp_path, table).message


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ("[s7]\nsignals_db = 1", "signals_db"),
        ('[logix]\nsignals_tag = "boxwrightcommands"', "signals_tag"),
        ('[logix]\nsignals_tag = "Machine[32]"', "signals_tag"),
    ],
)
def test_a_signals_block_that_could_be_something_else_is_refused(table, key, tmp_path):
    with pytest.raises(bw.BoxwrightError, match=key):
        bw.Station(write_station(tmp_path, table))


@pytest.mark.parametrize("carrier", ["s7", "logix", "modbus"])
def test_the_written_program_gets_no_wrong_verdict_through_faults_and_restarts(carrier, tmp_path):
    if carrier == "s7":
        need_snap7()
    counts = soak(tmp_path, carrier, 60, fault_chance=0.01, restarts=1)
    assert all(counts[what] for what in ("let through", "rejected", "faults"))
