"""PLC programs of both styles. Each tells the plant which parts it accepts."""

import math
from pathlib import Path

from benchmarks.simulation.structured_text import FunctionBlock

FUNCTION_BLOCK = (Path(__file__).parents[2] / "docs/FB_Boxwright.st").read_text()


class CyclicProgram:
    """The manual's function block, beside a belt that does not wait. `retained` outlasts a stop."""

    is_cyclic = True

    def __init__(self, plant, retained=None):
        self.plant = plant
        self.carrier = plant.carrier_class(plant, self)
        self._block = FunctionBlock(plant.function_block, plant.world.clock)
        self._variables = self._block.variables
        self._variables.update(retained or {}, WantedJob=1)
        self._parts = {}
        self._is_running = True

    @property
    def may_feed(self):
        return self._variables["MayFeed"]

    def stop(self):
        """Return what a warm restart keeps."""
        self._is_running = False
        self.carrier.close()
        return {name: self._variables[name] for name in self._block.retained}

    def on_arrival(self, part):
        plant, variables = self.plant, self._variables
        plant.world.after(plant.world.scenario.in_view, plant.move_on, part)
        variables["PartAtCamera"] = True
        self.scan()
        if variables["PartId"]:
            self.scan()  # The next scan starts the timer for the ack.
            self._parts[variables["PartId"]] = part

    def on_departure(self):
        self._variables["PartAtCamera"] = False
        if self._variables["Trigger"]:
            self.scan()
        else:  # The scan would do no more than this.
            self._variables.update(LastPartAtCamera=False, PartId=0)

    def receive(self, signals, commands):
        self._variables.update(
            Ready=signals.ready,
            TriggerAck=signals.trigger_ack,
            ResultValid=signals.result_valid,
            Pass=signals.passed,
            Heartbeat=signals.heartbeat,
            ResultPartNumber=signals.result_part_number,
            CurrentJob=signals.current_job,
            PartNumberEcho=commands.part_number,
        )
        self.scan()

    def scan(self):
        if not self._is_running:
            return
        variables = self._variables
        self._block.run()
        if variables["FireCameras"]:
            self.plant.fire("plc")
        if variables["NewResult"]:
            part = self._parts.pop(variables["ResultId"], None)
            if part is not None and variables["ResultIsGood"]:
                self.plant.accept(part, variables["ResultId"])
        self.carrier.outputs.update(
            trigger=variables["Trigger"],
            result_ack=variables["ResultAck"],
            part_number=variables["PartNumber"],
        )
        if not self.carrier.is_settled:
            self.carrier.send()


class StepSequence:
    """The steps of the manual's handshake, one after another. The belt stands until the verdict.

    Each step yields what it waits for and for how long, and is told whether that came.
    """

    is_cyclic = False
    may_feed = True

    def __init__(self, plant, retained=None):
        self.plant, self.world = plant, plant.world
        self.carrier = plant.carrier_class(plant, self)
        self._number = (retained or {}).get("number", 0)
        self._signals = self._steps = self._condition = self._part = None
        self._gives_up_at = math.inf

    def stop(self):
        self._steps = None
        self.carrier.close()
        self.plant.move_on(self._part)
        return {"number": self._number}

    def on_arrival(self, part):
        self._part, self._steps = part, self._inspect(part)
        self._advance(None)

    def on_departure(self):
        pass

    def receive(self, signals, commands):
        self._signals = signals
        self.scan()

    def scan(self):
        while self._steps is not None:
            has_come = self.carrier.is_settled and self._condition(self._signals)
            if not has_come and self.world.now < self._gives_up_at:
                return
            self._advance(has_come)

    def _advance(self, has_come):
        try:
            self._condition, seconds = self._steps.send(has_come)
        except StopIteration:
            self._steps = None
            self.plant.move_on(self._part)
            return
        self._gives_up_at = self.world.now + seconds
        if has_come is None or not self.carrier.is_settled:
            self.carrier.send()

    def _write(self, **values):
        self.carrier.outputs.update(values)
        yield (lambda signals: True), math.inf

    def _inspect(self, part):
        scenario = self.world.scenario
        number = self._number = self._number % scenario.numbers + 1
        yield from self._write(part_number=number)
        if not (yield (lambda signals: signals.ready), 3):
            yield from self._drop_results()
            return
        self.carrier.outputs["trigger"] = True
        is_taken = yield (lambda signals: signals.trigger_ack), 1
        if is_taken:
            self.plant.fire("plc")
        yield from self._write(trigger=False)
        if not is_taken:
            yield from self._drop_results()
            return
        while (yield (lambda signals: signals.result_valid), scenario.timing.deadline + 1):
            result = self._signals
            yield from self._acknowledge()
            if result.result_part_number == number:
                if result.passed:
                    self.plant.accept(part, number)
                return

    def _acknowledge(self):
        yield from self._write(result_ack=True)
        yield from self._write(result_ack=False)

    def _drop_results(self):
        while self._signals.result_valid:
            yield from self._acknowledge()


class NoProgram:
    """A line on which no PLC triggers, so each frame is a part."""

    may_feed = True
    carrier = None

    def __init__(self, plant, retained=None):
        self.plant = plant

    def stop(self):
        pass

    def on_arrival(self, part):
        self.plant.world.after(self.plant.world.scenario.in_view, self.plant.move_on, part)

    def on_departure(self):
        pass


PROGRAMS = {"cyclic": CyclicProgram, "steps": StepSequence, None: NoProgram}
