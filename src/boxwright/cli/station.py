"""`boxwright station`."""

import contextlib
import json
import os
import socket
import time
from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli import options
from boxwright.cli.output import complain, progress, say, show_json
from boxwright.cli.stopping import stop_on_signal, unwind_on_signal
from boxwright.errors import InputError, NotFoundError
from boxwright.serving import Station
from boxwright.station.settings import write_starter
from boxwright.station.words import FILE_NAME as WORDS_FILE
from boxwright.station.words import write_words
from boxwright.web.service import WebService

# Only a new process is rid of a thread that hangs. A service manager then starts one.
_GIVE_UP_SECONDS = 30.0
_LOOK_SECONDS = 0.2
_USUAL_FILE = Path("station.toml")


def station(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The station's settings.")
    ] = _USUAL_FILE,
    init: Annotated[bool, typer.Option("--init", help="Write a commented FILE, and exit.")] = False,
    check: Annotated[
        bool,
        typer.Option("--check", help="Try the cameras, output and ports, time the jobs, and exit."),
    ] = False,
    words: Annotated[
        bool, typer.Option("--words", help="Write words.toml beside FILE, to translate, and exit.")
    ] = False,
    demo: Annotated[
        bool, typer.Option("--demo", help="Run a simulated line, with no FILE, camera or download.")
    ] = False,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, metavar="N", help="With --demo: the page's port, and no Modbus."
        ),
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Run a line: cameras in, verdicts out, with a page for the operator and a link to the PLC.

    It runs until Ctrl-C or SIGTERM, and first finishes the parts in hand. With --json it prints
    its status as one line once it has started, and again when it has stopped.

    Example: boxwright station station.toml --check
    """
    if init and check:
        raise InputError("give either --init or --check")
    if words and (init or check or demo):
        raise InputError("--words goes with no --init, --check or --demo")
    if force and not (init or words):
        raise InputError("--force goes with --init or --words")
    if demo and (init or check or file != _USUAL_FILE):
        raise InputError("--demo brings its own settings, so it takes no FILE, --init or --check")
    if port is not None and not demo:
        raise InputError(f"--port goes with --demo. Set the port in the [http] table of {file}")
    if demo:
        _run_demo(port, as_json)
    elif init:
        _write(file, force, as_json)
    elif words:
        _write_words(file.with_name(WORDS_FILE), force, as_json)
    elif not file.exists():
        raise NotFoundError(
            f"{file}: no such file. Write one with: boxwright station {file} --init"
        )
    elif check:
        _check(file, as_json)
    else:
        run_until_stopped(Station(file), as_json)


def run_until_stopped(line: Station, as_json: bool) -> None:
    """Start a station, and close it on a signal, or when one of its workers has hung for good."""
    with stop_on_signal() as stop, line:
        _show_start(line, as_json)
        _notify_systemd("READY=1")
        alive_at = time.monotonic()
        while not stop.wait(_LOOK_SECONDS):
            if line.is_alive:
                alive_at = time.monotonic()
                _notify_systemd("WATCHDOG=1")
            elif time.monotonic() - alive_at > _GIVE_UP_SECONDS:
                complain(f"Error: the station gives up. {line.status().why_not_ready}.")
                raise typer.Exit(2)
        _notify_systemd("STOPPING=1")
    status = line.status()
    if as_json:
        print(json.dumps(status.as_json()), flush=True)
    else:
        counts = "{pass:,} PASS, {fail:,} FAIL, {error:,} ERROR".format(**status.counts.as_json())
        say(f"Stopped. Since {status.counts.since:%H:%M}: {counts}.")


def _notify_systemd(state: str) -> None:
    """Send one message of sd_notify(3), if systemd has asked for them.

    Its watchdog also catches what no thread of ours can: a process that is stuck as a whole.
    """
    address = os.environ.get("NOTIFY_SOCKET", "")
    if not address.startswith(("/", "@")) or not hasattr(socket, "AF_UNIX"):
        return
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.setblocking(False)
        # A leading @ stands for the abstract namespace.
        systemd.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def _run_demo(port: int | None, as_json: bool) -> None:
    from boxwright.demo.line import HTTP_PORT, MODBUS_PORT, NOTICE, demo_station

    complain(NOTICE)
    # Whoever moves the page may have a demo running already, which holds the Modbus port too.
    http_port, modbus_port = (HTTP_PORT, MODBUS_PORT) if port is None else (port, None)
    with (
        unwind_on_signal(),
        demo_station(http_port=http_port, modbus_port=modbus_port, progress=progress) as line,
    ):
        try:
            run_until_stopped(line, as_json)
        except InputError as error:  # Its settings are our own, so only a port can be at fault.
            raise InputError(f"{error}. For the demo, give another --port") from error


def _show_start(line: Station, as_json: bool) -> None:
    status = line.status()
    if as_json:
        places = {"url": line.url, "token_file": _token_file(line)}
        print(json.dumps(status.as_json() | places), flush=True)
        return
    job = "no job" if line.job is None else line.job.table.title
    state = "Ready" if status.ready else "Not ready"
    complain(f"{state}, with {job}. Records go to {line.settings.output}. Ctrl-C stops it.")
    if line.challenges.is_due:
        complain("It will be ready once the job's challenge parts have been shown.")
    if line.url is not None:
        complain(f"The operator's page: {line.url}")
    if (token_file := _token_file(line)) is not None:
        complain(f"To change a recipe there, sign in with the token in {token_file}")


def _token_file(line: Station) -> str | None:
    files = (service.token_file for service in line.services if isinstance(service, WebService))
    return next((str(file) for file in files if file is not None), None)


def _write(file: Path, force: bool, as_json: bool) -> None:
    write_starter(file, force=force)
    if as_json:
        show_json({"file": str(file)})
    else:
        say(f"Wrote {file}. Name your recipe, model and camera in it, and try it with --check.")


def _write_words(file: Path, force: bool, as_json: bool) -> None:
    write_words(file, force=force)
    if as_json:
        show_json({"file": str(file)})
    else:
        say(f"Wrote {file}. Translate the texts in it, and try it with --check.")


def _check(file: Path, as_json: bool) -> None:
    with unwind_on_signal():
        findings = Station(file).check()
    is_fine = all(finding.level != "error" for finding in findings)
    if as_json:
        said = [{"subject": f.subject, "level": f.level, "message": f.message} for f in findings]
        rates = [finding.rate.as_json() for finding in findings if finding.rate is not None]
        show_json({"ok": is_fine, "findings": said, "rates": rates})
    else:
        for subject, level, message, _ in findings:
            say(f"{subject}: {message}", "" if level == "ok" else level)
        say("The station can run." if is_fine else "The station cannot run as it is.")
    if not is_fine:
        raise typer.Exit(1)
