"""The page of every command and flag, made from the command line itself."""

import html
import inspect
from typing import Any

import typer

from boxwright.cli.app import STAGES, build_app

OPENING = """\
# Commands

`boxwright COMMAND --help` prints the same. Exit code 0 means fine, 1 that the command ran and found
errors or failing parts, and 2 that it could not run. With `--json`, stdout holds the JSON alone.
[JSON keys](json-keys.md) explains it.
"""


def commands_page() -> str:
    """Write the page as Markdown."""
    program: Any = typer.main.get_command(build_app())
    sections = [OPENING]
    for stage, names in STAGES.items():
        sections += [f"## {stage}\n", *(_section(name, program.commands[name]) for name in names)]
    return "\n".join(sections)


def _section(name: str, command: Any) -> str:
    text, _, example = inspect.cleandoc(command.help).partition("Example: ")
    lines = [f"### {name}\n", text, f"```sh\n{example}\n```\n", "| Give | Meaning |", "|-|-|"]
    context = typer.Context(command)
    for written, meaning in filter(None, (p.get_help_record(context) for p in command.params)):
        meaning = html.escape(meaning).replace("|", "&#124;").replace("[", "\\[")
        lines.append(f"| `{written.replace('|', ', ')}` | {meaning} |")
    return "\n".join(lines) + "\n"
