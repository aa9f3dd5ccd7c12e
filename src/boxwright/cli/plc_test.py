"""`boxwright plc-test`."""

import logging
from typing import Annotated

import typer

from boxwright.cli import options
from boxwright.cli.output import complain, say, show_json
from boxwright.plc.playing.play import PlayReport, SeenResult, play_plc


def plc_test(
    address: Annotated[
        str,
        typer.Argument(
            metavar="ADDRESS",
            help="The station's file, or HOST:PORT of its Modbus server. Before that, "
            "modbus-blocks:// uses the two blocks, and s7:// or logix:// listens for the station.",
        ),
    ],
    parts: Annotated[
        int, typer.Option("-n", "--parts", metavar="N", help="How many parts to trigger.")
    ] = 10,
    first_part: Annotated[
        int, typer.Option(metavar="NUMBER", help="The first part's number; the others count up.")
    ] = 1,
    job: Annotated[
        int | None, typer.Option(metavar="NUMBER", help="Change to this job first.")
    ] = None,
    serial: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Send serial numbers: this text and the part's number."),
    ] = None,
    interval: Annotated[
        float, typer.Option(metavar="SECONDS", help="The time from one trigger to the next.")
    ] = 0.0,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to wait for each signal.")
    ] = 10.0,
    as_json: options.Json = False,
) -> None:
    """Play the PLC over Modbus, S7 or EtherNet/IP, and print each result and its latency.

    The station records and counts these parts like any others. Exits with 1 if a signal did not
    come or a part was an ERROR. A FAIL is a sound answer.

    Example: boxwright plc-test 127.0.0.1:5020 --parts 20 --job 2

    Example: boxwright plc-test station.toml --serial SN-
    """
    # pymodbus would log each failure too, in words of its own.
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
    report = play_plc(
        address,
        parts=parts,
        first_part=first_part,
        job=job,
        serial=serial,
        interval=interval,
        timeout=timeout,
        on_result=None if as_json else _show_result,
    )
    if as_json:
        show_json(report.as_json())
    else:
        _show_totals(report)
    for result in report.left_over:
        complain(f"Note: acknowledged a {result.verdict} that was waiting, for part {result.part}.")
    if report.problem is not None:
        complain(f"Error: {report.problem}. The station's page and log say more.")
    if not report.ok:
        raise typer.Exit(1)


def _show_result(result: SeenResult) -> None:
    line = (
        f"part {result.part:<6} {result.verdict:<5} {result.latency_ms:8.1f} ms  job {result.job}"
    )
    details = {
        "failed bits": " ".join(map(str, result.failed_bits)),
        "values": " ".join("none" if value is None else str(value) for value in result.values),
        "code": result.code and repr(result.code),
    }
    told = [f"{name} {text}" for name, text in details.items() if text]
    say("  ".join(filter(None, [line, result.cause, *told])))


def _show_totals(report: PlayReport) -> None:
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in report.counts.items())
    say(f"{len(report.results):,} part(s): {counts}.")
    if (latency := report.latency_ms) is not None:
        say(
            f"From Trigger to Result valid: median {latency.median:.1f} ms, "
            f"99% within {latency.p99:.1f} ms, longest {latency.longest:.1f} ms."
        )
