"""The two blocks: which count, how they travel over Modbus, and the programs for the PLC's side."""

import re
import struct
from xml.etree import ElementTree

import pytest
from pymodbus.client import ModbusTcpClient
from station_bench import records, write_station
from waiting import wait_until

import boxwright as bw
from benchmarks.simulation.block_carriers import (
    COMMANDS_BLOCK,
    SIGNALS_BLOCK,
    SOURCES,
    load_program,
)
from boxwright.plc.block_ends import CommandsReader, PolledBlocks
from boxwright.plc.blocks import COMMANDS, SIGNALS, BlockWriter
from boxwright.plc.link import Link
from boxwright.plc.signals import Client, Commands, Signals
from boxwright.station.plc_details import NO_VALUE

PLC = Client("10.0.0.1")


def test_the_signals_lie_where_the_manual_says():
    values = (19500, -250, *[NO_VALUE] * 6)
    signals = Signals(
        ready=True,
        heartbeat=True,
        result_part_number=2**32 - 1,
        verdict=2,
        current_job=3,
        cause=4,
        results_waiting=5,
        failed_bits=2**31 + 1,
        values=values,
        code="Ø42",
    )
    for order, sign in (("big", ">"), ("little", "<")):
        block = SIGNALS.pack(signals, 9, order)
        head = (9, 1025, 2**32 - 1, 2, 3, 4, 5, 2**31 + 1)
        text = "Ø42".encode().ljust(48, b"\0")
        assert struct.unpack(f"{sign}8I8i48s4I", block) == (*head, *values, text, 4, 0, 0, 9)
        assert SIGNALS.unpack(block, order) == signals


def test_a_code_that_does_not_fit_is_left_out_and_its_length_tells():
    assert SIGNALS.unpack(SIGNALS.pack(Signals(code="x" * 48), 1, "big"), "big").code == "x" * 48
    block = SIGNALS.pack(Signals(code="x" * 49), 1, "big")
    assert block[64:116] == bytes(48) + (49).to_bytes(4)


class TestWhichBlocksCount:
    @pytest.fixture(autouse=True)
    def connect(self, start):
        self.station = start("")
        self.link = Link(self.station, "blocks", is_server=False)
        self.station.add_service(self.link)
        wait_until(lambda: self.link.read(PLC).ready)
        self.reconnect()
        self.take(10)

    def reconnect(self):
        self.blocks = PolledBlocks(self.link, PLC, "big", bytes(128), late_seconds=1)

    def take(self, sequence, unseen_seconds=0, **fields):
        return self.blocks.take(COMMANDS.pack(Commands(**fields), sequence, "big"), unseen_seconds)

    def why_missed(self):
        assert not self.link.read(PLC).trigger_ack
        (alarm,) = self.station.status().alarms
        return alarm.message

    def test_a_stale_block_is_ignored(self):
        assert not self.take(9, trigger=True)
        assert self.take(10)
        assert not self.link.commands.trigger

    def test_a_plc_that_has_restarted_is_followed_but_not_its_first_trigger(self):
        assert [self.take(1, trigger=True) for _ in range(2)] == [False, True]
        assert "has restarted" in self.why_missed()
        self.take(2)
        self.take(3, trigger=True)
        assert self.link.read(PLC).trigger_ack

    def test_a_trigger_that_was_read_late_is_missed(self):
        self.take(11, unseen_seconds=1.1, trigger=True)
        assert "too late" in self.why_missed()

    def test_an_ack_does_not_pass_to_the_next_part_across_a_reconnection(self):
        self.take(11, trigger=True, part_number=5)
        self.reconnect()
        self.take(11, trigger=True, part_number=5)
        assert self.link.read(PLC).trigger_ack
        self.reconnect()
        self.take(13, trigger=True, part_number=6)
        assert "part 6" in self.why_missed()

    def test_an_ack_does_not_pass_to_the_next_part_on_a_new_modbus_connection(self):
        self.take(11, trigger=True, part_number=5)
        block = COMMANDS.pack(Commands(trigger=True, part_number=6), 13, "big")
        CommandsReader(self.link, PLC, "big").take(block)
        assert "part 6" in self.why_missed()

    def test_a_trigger_that_has_fallen_between_two_polls_is_reported(self):
        self.take(11, unseen_seconds=1.1, trigger=True, part_number=5)
        self.take(13, trigger=True, part_number=6)
        assert "part 6 was missed: its number came while" in self.why_missed()

    def test_the_next_number_may_come_between_the_ack_and_the_fall_of_trigger(self):
        self.take(11, trigger=True, part_number=5)
        self.take(12, trigger=True, part_number=6)
        signals = self.link.read(PLC)
        assert (signals.trigger_ack, signals.missed_trigger) == (True, False)

    @pytest.mark.parametrize("text", [b"\x2e\x04SN-1", b"DCBA\0\0\0E", b"caf\xe9"])
    def test_a_serial_number_that_is_no_plain_text_is_missed(self, text):
        self.blocks.take(struct.pack(">2I56x48s12xI", 11, 1, text, 11), 0)
        assert "is no plain text" in self.why_missed()
        assert self.link.as_json()["signals"]["Serial"].encode()


class TestOverModbus:
    @pytest.fixture(autouse=True)
    def connect(self, start, port_of, stack):
        self.client = ModbusTcpClient("127.0.0.1", port=port_of(start()), timeout=60)
        stack.enter_context(self.client)
        wait_until(lambda: self.words()[1] & 1)

    def words(self):
        registers = self.client.read_holding_registers(200, count=64).registers
        return struct.unpack(">32I", struct.pack(">64H", *registers))

    def registers(self, first, bits, last):
        block = struct.pack(">3I52x48s12xI", first, bits, 70000, b"SN-7", last)
        return list(struct.unpack(">64H", block))

    def test_function_23_writes_and_then_reads(self, tmp_path):
        answer = self.client.readwrite_registers(
            read_address=200, read_count=64, write_address=100, values=self.registers(1, 1, 1)
        )
        assert answer.registers[3] & 2
        assert wait_until(lambda: (words := self.words())[3] and words)[2:4] == (70000, 1)
        assert records(tmp_path)[0]["part"] == "SN-7"

    def test_a_blocks_serial_number_names_no_part_that_the_coil_triggers(self, tmp_path):
        self.client.write_registers(100, self.registers(1, 0, 1))
        self.client.write_registers(0, [0, 42])
        self.client.write_coil(0, True)
        wait_until(lambda: self.words()[3])
        assert records(tmp_path)[0]["part"] == "42"

    def test_a_torn_block_is_ignored(self):
        assert not self.client.write_registers(100, self.registers(2, 1, 1)).isError()
        assert not self.words()[1] & 2

    @pytest.mark.parametrize(("address", "count"), [(200, 64), (202, 1), (100, 63), (102, 2)])
    def test_only_the_whole_commands_block_can_be_written(self, address, count):
        assert self.client.write_registers(address, [1] * count).exception_code == 2

    def test_function_23_with_a_wrong_read_writes_nothing(self):
        answer = self.client.readwrite_registers(
            read_address=201, read_count=64, write_address=100, values=self.registers(1, 1, 1)
        )
        assert answer.exception_code == 2
        assert not self.words()[1] & 2


@pytest.mark.parametrize("maker", ["s7", "logix"])
class TestTheWrittenPrograms:
    @pytest.fixture(autouse=True)
    def load(self, maker):
        self.now = 0.0
        self.code = load_program(SOURCES[maker], lambda: self.now)
        self.plc = self.code.variables
        self.writer = BlockWriter(SIGNALS, self.code.order)
        self.state = {"ready": True, "current_job": 1}

    def show(self, **signals):
        self.state |= signals
        self.code.set_block(SIGNALS_BLOCK, self.writer.block_of(Signals(**self.state)))
        return self.scan()

    def scan(self, seconds=0.01, **inputs):
        self.now += seconds
        self.code.scan(**{"WantedJob": 1, **inputs})
        return COMMANDS.unpack(self.code.block(COMMANDS_BLOCK), self.code.order)

    def trigger(self, serial=""):
        self.show(heartbeat=False)
        self.show(heartbeat=True)
        self.code.set_text("Serial", serial)
        commands = self.scan(PartAtCamera=True)
        self.show(trigger_ack=commands.trigger)
        self.show(trigger_ack=False)
        return commands

    def test_text_and_details_cross_whole(self):
        assert self.trigger("S" * 47 + "N").serial == "S" * 47 + "N"
        values = (19500, -250, *[NO_VALUE] * 6)
        details = {"failed_bits": 2**31 + 2, "values": values, "code": "ABCDE", "verdict": 2}
        assert self.show(result_valid=True, result_part_number=1, **details).result_ack
        assert (self.plc["NewResult"], self.plc["ResultIsGood"]) == (True, False)
        assert self.plc["ResultFailedBits"] % 2**32 == 2**31 + 2
        assert (tuple(self.plc["ResultValues"]), self.code.text("ResultCode")) == (values, "ABCDE")

    def test_text_that_does_not_fit_is_not_cut(self):
        assert not self.trigger("S" * 49).trigger
        assert self.plc["SerialTooLong"]
        self.scan(PartAtCamera=False)
        self.trigger()
        self.show(result_valid=True, result_part_number=1, code="x" * 49)
        assert (self.plc["CodeTooLong"], self.code.text("ResultCode")) == (True, "")

    def test_a_dead_stations_block_is_never_taken(self):
        self.plc["PartNumber"] = 7
        self.show(heartbeat=True, result_valid=True, passed=True, result_part_number=7)
        for _ in range(5):
            assert not any(self.plc[name] for name in ("Online", "MayFeed", "NewResult"))
            self.scan(1)

    def test_a_pass_that_comes_after_the_heartbeat_has_stopped_is_not_taken(self):
        self.trigger()
        self.scan(2.1)
        self.show(result_valid=True, passed=True, result_part_number=1)
        assert not self.plc["NewResult"]

    def test_no_pass_stands_once_the_heartbeat_has_stopped(self):
        self.trigger()
        self.show(result_valid=True, passed=True, result_part_number=1)
        assert self.plc["ResultIsGood"]
        self.scan(2.1)
        assert not self.plc["ResultIsGood"]

    def test_the_next_part_cannot_be_given_the_last_parts_number(self):
        self.trigger()
        assert self.plc["PartId"] == 1
        self.scan(PartAtCamera=False)
        assert self.plc["PartId"] == 0

    def test_a_restart_that_keeps_the_tags_keeps_no_part_and_no_pass(self):
        self.trigger()
        self.show(result_valid=True, passed=True, result_part_number=1)
        self.scan(HasStarted=False)
        assert (self.plc["PartId"], self.plc["ResultIsGood"]) == (0, False)

    def test_a_result_that_is_offered_again_is_given_once(self):
        self.trigger()
        given = []
        for is_valid in (True, False, True):
            self.show(result_valid=is_valid, passed=is_valid, result_part_number=int(is_valid))
            given.append(bool(self.plc["NewResult"]))
        assert given == [True, False, False]

    def test_an_old_block_that_lands_late_is_ignored(self):
        late = self.writer.block_of(Signals(**self.state, trigger_ack=True))
        self.show(heartbeat=False)
        self.show(heartbeat=True)
        self.scan(PartAtCamera=True)
        self.code.set_block(SIGNALS_BLOCK, late)
        assert self.scan().trigger

    def test_it_triggers_a_challenge_part_without_ready(self):
        self.state |= {"ready": False, "challenge_due": True}
        self.plc["IsChallengePart"] = True
        commands = self.trigger()
        assert (commands.trigger, commands.challenge, self.plc["MayFeed"]) == (True, True, False)

    def test_it_asks_for_the_wanted_job_and_feeds_only_under_it(self):
        self.show(heartbeat=False, current_job=2)
        commands = self.show(heartbeat=True)
        assert (commands.change_job, commands.job_number, self.plc["MayFeed"]) == (True, 1, False)
        assert not self.show(job_failed=True).change_job
        assert not self.show(job_failed=False).change_job
        assert self.scan(ResetRequest=True).change_job
        self.show(job_done=True, current_job=1)
        assert self.plc["MayFeed"]


def test_a_tags_name_is_written_as_it_is(tmp_path):
    path = write_station(tmp_path, '[logix]\nsignals_tag = "TRUE_COLOUR"')
    routine = bw.write_plc_code(tmp_path / "plc", path)[-1].read_text()
    assert "CPS(TRUE_COLOUR[0]" in routine
    assert not re.search(r"\b(TRUE|FALSE)\b", routine)


def test_the_command_writes_the_blocks_that_the_station_names(cli, tmp_path):
    path = write_station(tmp_path, '[s7]\ncommands_db = 31\n[logix]\nsignals_tag = "FromCamera"')
    ran = cli("plc-code", path, "-o", tmp_path / "plc")
    assert "have not run on a PLC" in ran.out
    assert '"BoxwrightCommands" the number 31' in (tmp_path / "plc/Boxwright.scl").read_text()
    tags = ElementTree.parse(tmp_path / "plc/Boxwright.L5X").findall("Controller/Tags/Tag")
    assert [tag.get("Name") for tag in tags] == ["BoxwrightCommands", "FromCamera"]
    assert all("HAS NOT RUN ON A PLC" in file.read_text() for file in (tmp_path / "plc").iterdir())
    with pytest.raises(bw.BoxwrightError, match="Boxwright.scl"):
        bw.write_plc_code(tmp_path / "plc")
