"""The two blocks: the programs that `boxwright plc-code` writes, and what carries their memory.

The station's ends are the real ones. Requests and replies are lost, delayed and torn, and a write
may land after its connection has been given up.
"""

import math

from benchmarks.simulation.structured_text import FunctionBlock, LogixProgram
from boxwright.plc.block_ends import CommandsReader, PolledBlocks
from boxwright.plc.blocks import SIGNALS, BlockWriter
from boxwright.plc.clients import NotInCommandError
from boxwright.plc.programs.sources import plc_sources
from boxwright.plc.signals import Client
from boxwright.station.service_tables import LogixTable, S7Table

COMMANDS_BLOCK, SIGNALS_BLOCK = "BoxwrightCommands", "BoxwrightSignals"
_FILES = plc_sources(S7Table(), LogixTable())
# A Modbus client has no program of its own. An S7 would use the SCL, with MB_CLIENT.
SOURCES = {
    "s7": _FILES["Boxwright.scl"],
    "logix": _FILES["Boxwright.L5X"],
    "modbus": _FILES["Boxwright.scl"],
}

_ADDRESS = "192.0.2.10"
_LATENCY = 0.001
_TIMEOUT = 1.0
# Idle polls change nothing after the first few, and are left out.
_FIRST_POLLS = 7
_IDLE_SCAN_SECONDS = 0.5


def load_program(source, clock):
    return (LogixProgram if source.startswith("<?xml") else FunctionBlock)(source, clock)


class BlockProgram:
    """A written program, beside a belt that does not wait. It sends each part's serial number."""

    def __init__(self, plant, retained=None):
        self.plant, self.world = plant, plant.world
        self.code = load_program(plant.function_block, self.world.clock)
        self._variables = self.code.variables
        self._variables.update(retained or {}, WantedJob=1, PartAtCamera=False)
        kind = BlocksOverModbus if self.world.scenario.blocks == "modbus" else StationPolls
        self.carrier = kind(plant, self)
        self._parts, self._answered = {}, set()
        self._is_running = True
        self._scan_now_and_then()

    @property
    def may_feed(self):
        return self._variables["MayFeed"]

    def stop(self):
        """Return what a warm restart keeps. The station's last block may be among it."""
        self._is_running = False
        self.carrier.close()
        return {name: self._variables[name] for name in (*self.code.retained, SIGNALS_BLOCK)}

    def on_arrival(self, part):
        self.world.after(self.world.scenario.in_view, self.plant.move_on, part)
        self.code.set_text("Serial", f"SN{part}")
        self._variables["PartAtCamera"] = True
        self.scan()
        if self._variables["PartId"]:
            self._parts[self._variables["PartId"]] = part

    def on_departure(self):
        self._variables["PartAtCamera"] = False
        self.scan()

    def scan(self):
        """Scan twice: the second scan starts the timers, and shows what the first has led to."""
        if not self._is_running:
            return
        variables, before = self._variables, self.code.block(COMMANDS_BLOCK)
        for _ in range(2):
            self.code.run()
            if variables["FireCameras"]:
                self.plant.fire("plc")
            if variables["NewResult"]:
                self._take_result(variables["ResultId"], variables["ResultIsGood"])
        if self.code.block(COMMANDS_BLOCK) != before:
            self.carrier.send()

    def _take_result(self, number, is_good):
        part = self._parts.get(number)
        assert part not in self._answered, f"part {part} got two results: {self.world.scenario}"
        if part is not None:
            self._answered.add(part)
            if is_good:
                self.plant.accept(part, f"SN{part}")

    def _scan_now_and_then(self):
        if self._is_running:
            self.scan()
            self.world.after(_IDLE_SCAN_SECONDS, self._scan_now_and_then)


class _Exchanges:
    """One exchange at a time, at the ticks of the poll, for as long as either side has news.

    A subclass's `_exchange` is a generator of messages, each as what its arrival calls.
    It is sent what that returned, and is dropped with its connection if the answer does not come.
    """

    def __init__(self, plant, program):
        self.world, self.station, self.program = plant.world, plant.station, program
        self._poll = self.world.scenario.poll
        self._run = self._client = None
        self._polls = 0
        self._is_busy = self._is_wanted = self._is_closed = False
        self._down_until = 0.0

    def send(self):
        self._is_wanted = True
        if not self._is_busy and not self._is_closed:
            self._is_busy = True
            moment = max(self.world.now, self._down_until)
            self.world.at((math.floor(moment / self._poll + 1e-6) + 1) * self._poll, self._begin)

    def cut(self, seconds):
        self._client = None
        self._down_until = max(self._down_until, self.world.now + seconds)
        self.send()

    def close(self):
        self._is_closed = True
        self.cut(0)

    def _begin(self):
        if self._is_closed:
            return
        if self.world.now < self._down_until or not self.station.run.is_alive:
            self.world.after(0.1, self._end)
            return
        if self._client is None or self._run is not self.station.run:
            self._run, self._client, self._polls = self.station.run, self._connect(), 0
        self._is_wanted = self._polls < _FIRST_POLLS
        self._polls += 1
        self._go_on(self._exchange(), self._client, None)

    def _go_on(self, exchange, client, answer):
        if client is not self._client or not self._run.is_alive:
            self._give_up()
            return
        try:
            on_arrival = exchange.send(answer)
        except StopIteration:
            self._end()
            return
        world, there, back = self.world, self._time_on_the_way(), self._time_on_the_way()
        is_in_time = there + back < _TIMEOUT

        def arrive():
            answer = on_arrival()
            if is_in_time:
                world.after(back, self._go_on, exchange, client, answer)

        if there < math.inf:
            world.after(there, arrive)
        if not is_in_time:
            world.after(_TIMEOUT, self._give_up)

    def _time_on_the_way(self):
        if self.world.strikes("lost message"):
            return math.inf
        is_delayed = self.world.strikes("delayed message")
        return self.world.between(0.05, 2 * _TIMEOUT) if is_delayed else _LATENCY / 2

    def _give_up(self):
        self.cut(0)
        self._end()

    def _end(self):
        self._is_busy = False
        if self._is_wanted:
            self.send()

    def _maybe_torn(self, block, earlier):
        """The reader catches the block while it is being copied over the earlier one."""
        if not self.world.strikes("torn block"):
            return block
        self._is_wanted = True
        cut = 4 * self.world.chance.randint(1, 31)
        return block[:cut] + earlier[cut:]

    def _put_signals(self, block):
        if not self._is_closed:
            code = self.program.code
            torn = self._maybe_torn(block, code.block(SIGNALS_BLOCK))
            for content in dict.fromkeys([torn, block]):
                code.set_block(SIGNALS_BLOCK, content)
                self.program.scan()


class StationPolls(_Exchanges):
    """S7 or EtherNet/IP: the station reads the PLC's Commands block, and writes its Signals."""

    _is_catching_up = False

    def _connect(self):
        code, link = self.program.code, self.station.run.link
        late_seconds = self._poll + min(_TIMEOUT, self.world.scenario.timing.trigger_window or 1)
        found, self._commands = code.block(SIGNALS_BLOCK), code.block(COMMANDS_BLOCK)
        self._blocks = PolledBlocks(link, Client(_ADDRESS), code.order, found, late_seconds)
        self._taken_at = self.world.now
        return object()

    def _begin(self):
        if not self._is_catching_up:  # The idle polls that were left out would have been taken.
            self._taken_at = self.world.now - self._poll
        super()._begin()

    def _exchange(self):
        asked_at = self.world.now
        block = yield lambda: self.program.code.block(COMMANDS_BLOCK)
        block, self._commands = self._maybe_torn(block, self._commands), block
        if was_taken := self._blocks.take(block, self.world.now - self._taken_at):
            self._taken_at = asked_at
        if signals := self._blocks.next_signals():
            yield lambda: self._put_signals(signals)
        self._is_catching_up = not was_taken or self.world.now - asked_at > self._poll
        self._is_wanted |= self._is_catching_up


class BlocksOverModbus(_Exchanges):
    """The PLC writes one block and reads the other with function 23, in every poll."""

    _commands = bytes(128)

    def cut(self, seconds):
        """The station may or may not notice that the connection has ended."""
        if self._client is not None and self._run.is_alive and self.world.chance.random() < 0.7:
            self._run.link.close(self._client)
        super().cut(seconds)

    def _connect(self):
        run, client = self.station.run, Client(_ADDRESS, object())
        run.signals_writer = run.signals_writer or BlockWriter(SIGNALS, "big")
        self._reader = CommandsReader(run.link, client, "big")
        return client

    def _exchange(self):
        run, client, reader = self._run, self._client, self._reader
        block = self.program.code.block(COMMANDS_BLOCK)
        block, self._commands = self._maybe_torn(block, self._commands), block

        def serve():
            if not run.is_alive:
                return None
            try:
                reader.take(block)
            except NotInCommandError:
                return None
            return run.signals_writer.block_of(run.link.read(client))

        if signals := (yield serve):
            self._put_signals(signals)
        else:
            self._is_wanted = True
