"""Runs the little of Structured Text that the manual and `boxwright plc-code` use, in Python.

It knows assignments, IF, FOR, timers, arrays, bits and copies, in the spelling of IEC 61131-3, of
SCL and of Logix. So it checks a program's logic, and not whether a maker's compiler takes it.
"""

import functools
import re
from array import array
from types import SimpleNamespace
from xml.etree import ElementTree

_WORDS = {"AND": "and", "OR": "or", "XOR": "!=", "NOT": "not", "TRUE": "True", "FALSE": "False"}
_WORDS |= {"=": "==", "<>": "!=", ":=": "="}
_STATEMENT = re.compile(
    r"\s*(?:(IF|ELSIF|FOR)\b(.*?)\b(?:THEN|DO)\b|(ELSE)\b|(END_IF|END_FOR);|([^;]+);)", re.DOTALL
)
_ELEMENT = r"([\w.]+)\[([^]]+)\]"
_SLICE = rf"({_ELEMENT})\.(?:%X|%(B))?(\d+)"
# In order: each turns one spelling into Python's, or into a call of one of `_FUNCTIONS`.
_REWRITES = [
    (r"T#(\d+)MS", r"\1"),
    (r'#|"(\w+)"\.Data', r"\1"),
    (r"S:FS", "is_first_scan"),
    (r"UMOVE_BLK\(IN := (.*), COUNT := (\d+), OUT => (.*)\)", r"CPS(\1, \3, \2)"),
    (rf"(?:CPS|COP)\({_ELEMENT}, {_ELEMENT}, (\d+)\)", r"copy(\1, \2, \3, \4, \5)"),
    (rf"^{_SLICE} := (.*)", r"\1 := with_slice(\1, '\4', \5, \6)"),
    (_SLICE, r"slice_of(\1, '\4', \5)"),
    (rf"CHAR_TO_BYTE\({_ELEMENT}\)", r"ord(\1[\2 - 1])"),
]
_TYPECODES = {"DINT": "i", "SINT": "b", "BYTE": "B"}


class OnDelay:
    """TON: `Q` is true once `IN` has been true for `PT` milliseconds. Logix has other names."""

    def __init__(self, clock):
        self.Q = self.DN = False
        self._clock, self._since = clock, None

    def __call__(self, IN, PT):
        if not IN or self._since is None:
            self._since = self._clock() if IN else None
        self.Q = self.DN = IN and 1000 * (self._clock() - self._since) >= PT


class FunctionBlock:
    """An IEC 61131-3 or SCL source. `variables` has all that it declares, by name.

    Attributes:
        retained: the names of the variables that outlast a stop.
    """

    order = "big"

    def __init__(self, source, clock):
        self.variables, self.retained, self._clock = {}, [], clock
        self._code = _compiled(self._declare(source))
        self._functions = dict(_FUNCTIONS, is_first_scan=True)

    def scan(self, **inputs):
        declared = set(self.variables)
        self.variables |= inputs
        self.run()
        assert set(self.variables) == declared

    def run(self):
        """Scan with the variables as they are."""
        exec(self._code, self._functions, self.variables)
        self._functions["is_first_scan"] = False

    def block(self, name):
        """Return an array of DINTs as it lies in the PLC's memory."""
        return _in_order(self.variables[name], self.order).tobytes()

    def set_block(self, name, content):
        self.variables[name] = _in_order(array("i", content), self.order)

    def text(self, name):
        return self.variables[name]

    def set_text(self, name, text):
        self.variables[name] = text

    def _declare(self, source):
        """Make the variables, and return the body."""
        declarations, _, body = _without_comments(source).rpartition("END_VAR")
        for name, last in re.findall(
            r'DATA_BLOCK "(\w+)".*?\[0\.\.(\d+)\]', declarations, re.DOTALL
        ):
            self._add(name, "DINT", int(last) + 1)
        for section in declarations.partition("FUNCTION_BLOCK")[2].split("END_VAR"):
            pattern = r"([\w, ]+) : (?:Array\[0\.\.(\d+)\] of )?(\w+)(?: := (\d+))?;"
            for names, last, kind, start in re.findall(pattern, section):
                for name in map(str.strip, names.split(",")):
                    self._add(name, kind.upper(), int(last or -1) + 1, int(start or 0))
                    self.retained += [name] * ("RETAIN" in section)
        return body.replace("BEGIN", "")

    def _add(self, name, kind, length, start=0):
        if length:
            start = array(_TYPECODES[kind], [0] * length)
        elif kind in ("TON", "TON_TIME", "FBD_TIMER"):
            start = OnDelay(self._clock)
        self.variables[name] = start
        if kind == "STRING":
            self.set_text(name, "")


class LogixProgram(FunctionBlock):
    """The program in an L5X file. All of its tags outlast a stop."""

    order = "little"

    def text(self, name):
        string = self.variables[name]
        return string.DATA[: string.LEN].tobytes().decode("latin-1")

    def set_text(self, name, text):
        """What lies past the length is left over from earlier texts."""
        letters = array("b", text.encode("latin-1").ljust(82, b"?"))
        self.variables[name] = SimpleNamespace(LEN=len(text), DATA=letters)

    def _declare(self, source):
        root = ElementTree.fromstring(source)
        for tag in root.iter("Tag"):
            self._add(tag.get("Name"), tag.get("DataType"), int(tag.get("Dimensions", 0)))
        self.retained = list(self.variables)
        return _without_comments("\n".join(line.text or "" for line in root.iter("Line")))


def _in_order(words, order):
    """This computer's own order is taken to be little-endian."""
    words = array("i", words)
    if order == "big":
        words.byteswap()
    return words


def _copy(source, start, target, target_start, count):
    """Copy bytes, for so many of the target's elements. It raises if either is too short."""
    size = count * target.itemsize
    content = memoryview(source)[start:].cast("B")[:size]
    memoryview(target)[target_start:].cast("B")[:size] = content
    assert len(content) == size


def _slice_of(word, is_byte, place):
    return word >> 8 * place & 0xFF if is_byte else bool(word >> place & 1)


def _with_slice(word, is_byte, place, value):
    mask, shift = (0xFF, 8 * place) if is_byte else (1, place)
    unsigned = (word & ~(mask << shift) | value << shift) % 2**32
    return unsigned - 2**32 * (unsigned >= 2**31)


_FUNCTIONS = {
    "copy": _copy,
    "slice_of": _slice_of,
    "with_slice": _with_slice,
    "TONR": lambda timer: timer(timer.TimerEnable, timer.PRE),
    "LEN": len,
    "CONCAT": lambda IN1, IN2: IN1 + IN2,
    "BYTE_TO_CHAR": chr,
    "CHAR_TO_STRING": str,
}


def _without_comments(source):
    return re.sub(r"\(\*.*?\*\)|//.*", "", source)


@functools.cache
def _compiled(body):
    return compile(_as_python(body), "the function block", "exec")


def _as_python(body):
    lines, depth = [], 0
    for keyword, condition, otherwise, end, statement in _STATEMENT.findall(body):
        depth -= bool(keyword == "ELSIF" or otherwise or end)
        if keyword == "FOR":
            name, first, last = map(_expression, re.split(r":=|\bTO\b", condition))
            lines.append(f"{' ' * depth}for {name} in range({first}, {last} + 1):")
        elif keyword:
            word = "if" if keyword == "IF" else "elif"
            lines.append(f"{' ' * depth}{word} {_expression(condition)}:")
        elif otherwise:
            lines.append(f"{' ' * depth}else:")
        elif statement:
            lines.append(f"{' ' * depth}{_expression(statement)}")
        depth += bool(keyword or otherwise)
    assert depth == 0, "an IF or a FOR has no end"
    return "\n".join(lines)


def _expression(text):
    text = " ".join(text.split())
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return " ".join(_WORDS.get(word, word) for word in re.findall(r"'\w*'|[\w.]+|:=|<>|\S", text))
