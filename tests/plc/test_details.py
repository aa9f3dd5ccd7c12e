"""What a PLC is told besides the verdict: failed bits, values and the code."""

from dataclasses import replace

import pytest
from asyncua import ua
from asyncua.sync import Client
from brackets import check, frame
from lines import find_nothing
from station_bench import RECIPE, records, write_station
from waiting import WAIT, wait_until

import boxwright as bw
from benchmarks.plc_peers import free_port
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.result import BrokenRule
from boxwright.media.png import encode_png
from boxwright.recipes.rules import Rules
from boxwright.station.checking import check_station
from boxwright.station.plc_details import NO_VALUE, TOO_LARGE, DetailOrder, Details
from boxwright.station.service_tables import JobPlcTable
from boxwright.station.tickets import bare_error
from boxwright.storage.toml_file import TomlFile

SCREW = check("screw", "count", **{"class": "screw"}, box=[10, 10, 40, 40], min=1, max=1)
CODE = check("label", "code", pattern=r"SN\d+", matches_part=True)
ERROR = bare_error("1", Fault(Cause.CAMERA_FAILED, "no frame"))


def order_of(recipe, model_classes=(), **table):
    rules = Rules.parse(TomlFile.draft("recipe.toml", RECIPE + recipe))
    return DetailOrder.of(JobPlcTable.checked(**table), rules, model_classes)


def failed(*classes, checks=()):
    rules = tuple(BrokenRule(name, "allowed", 0, 1) for name in classes)
    return replace(ERROR, verdict="FAIL", rules=rules, checks=checks)


def measured(value, passed=True):
    return bw.CheckResult("screw", value, "", 1, 1, passed)


def test_classes_come_first_and_then_checks():
    order = order_of(f"[classes.dent]\n[classes.screw]\n{CODE}{SCREW.replace('screw', 'hole', 1)}")
    assert order == DetailOrder(("dent", "screw", "label", "hole"), ("hole",), "label")


def test_a_recipe_without_classes_has_the_models():
    assert order_of("", ["pit", "dent"]).details_of(failed("dent")).failed_bits == 2


def test_the_last_bit_stands_for_all_that_have_none():
    order = order_of("", [f"c{number}" for number in range(40)])
    assert order.details_of(failed("c30")).failed_bits == 2**30
    assert order.details_of(failed("c31", "c39")).failed_bits == 2**31
    assert order.in_words()[0].endswith("30 c30, 31 c31 or anything else")
    assert order_of("").details_of(failed("unknown")).failed_bits == 2**31


def test_a_job_can_fix_the_order():
    order = order_of("", ["pit", "dent", "burr"], bits=["burr", "pit"])
    assert order.details_of(failed("burr", "dent")).failed_bits == 2**31 + 1


@pytest.mark.parametrize(
    ("value", "sent"),
    [(19.5004, 19500), (-0.25, -250), (3e6, TOO_LARGE), (-1e308, -TOO_LARGE), (None, NO_VALUE)],
)
def test_a_value_never_wraps(value, sent):
    details = order_of(SCREW).details_of(failed(checks=[measured(value)]))
    assert details.values == (sent, *[NO_VALUE] * 7)


def test_what_is_no_number_is_no_value():
    details = order_of(SCREW).details_of(failed(checks=[measured(float("nan"))]))
    assert details.values[0] == NO_VALUE


def test_of_several_images_the_value_that_failed_is_sent():
    result = failed(checks=[measured(1), measured(3, passed=False)])
    assert order_of(SCREW).details_of(result).values[0] == 3000


def test_an_error_has_no_details():
    assert order_of(SCREW).details_of(replace(ERROR, checks=(measured(1),))) == Details()


@pytest.mark.parametrize("table", [{"bits": "scre"}, {"values": "label"}, {"code": "screw"}])
def test_a_name_that_the_job_lacks_is_refused(table):
    with pytest.raises(bw.BoxwrightError, match=f"plc.{next(iter(table))} in the station's file"):
        order_of(SCREW + CODE, ["screw"], **table)


def test_more_values_than_fit_are_refused():
    with pytest.raises(bw.BoxwrightError, match="8 at most"):
        JobPlcTable.checked(values=list("abcdefghi"))


def station_with_checks(folder, table):
    """Each part lacks its screw, and has the code SN7."""
    path = write_station(folder, table, recipe=RECIPE + CODE + SCREW)
    for sample in (folder / "samples").iterdir():
        sample.write_bytes(encode_png(frame(codes=["SN7"])))
    return bw.Station(path, models={1: find_nothing, 2: find_nothing})


def test_the_check_shows_the_order(tmp_path):
    findings = check_station(station_with_checks(tmp_path, "[modbus]\nport = 0"))
    told = {finding.message for finding in findings}
    assert told > {"Failed bits: 0 label, 1 screw, 31 anything else", "Values: 0 screw"}


@pytest.mark.parametrize("carrier", ["s7", "logix", "modbus"])
def test_the_played_plc_gets_them_over_each_carrier(carrier, cli, tmp_path):
    with station_with_checks(tmp_path, f"[{carrier}]\nport = {free_port()}"):
        words = "-n", 2, "--first-part", 7, "--serial", "SN", "--timeout", WAIT
        ran = cli("plc-test", tmp_path / "station.toml", *words)
    assert ran.code == 0, ran.err
    matching, other = ran.out.splitlines()[:2]
    assert matching.endswith("failed bits 1  values 0.0  code 'SN7'")
    assert other.endswith("failed bits 0 1  values 0.0  code 'SN7'")


def test_they_cross_opc_ua(tmp_path):
    with station_with_checks(tmp_path, "[opcua]\nport = 0") as station:
        address = station.status().sections["plc"]["links"][0]["address"]
        with Client(address, timeout=WAIT) as client:

            def node(name):
                return client.get_node(f"ns=2;s={name}")

            wait_until(node("Ready").read_value)
            with pytest.raises(ua.uaerrors.BadOutOfRange):
                node("Serial").write_value("x" * 201)
            node("Serial").write_value("SN7")
            node("Trigger").write_value(True)
            wait_until(node("ResultValid").read_value)
            told = [node(name).read_value() for name in ("FailedBits", "Values", "Code")]
    assert told == [2, [0, *[NO_VALUE] * 7], "SN7"]
    assert records(tmp_path)[0]["part"] == "SN7"


def test_a_job_whose_recipe_lacks_a_chosen_check_does_not_load(tmp_path):
    path = write_station(tmp_path, recipe=RECIPE + SCREW)
    path.write_text(path.read_text().replace('name = "strict"', 'plc.values = ["scre"]'))
    with pytest.raises(bw.BoxwrightError, match="has 'scre'.*screw"):
        bw.Station(path, models={1: find_nothing, 2: find_nothing}).start()
