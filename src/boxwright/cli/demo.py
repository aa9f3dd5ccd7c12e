"""`boxwright demo`."""

from pathlib import Path

from boxwright.analysis.report import build_report
from boxwright.cli import options
from boxwright.cli.output import open_result, progress, say, show_json
from boxwright.cli.report import publish, show_findings
from boxwright.datasets.load import load_dataset
from boxwright.synthetic.project import CFG_NAME, NOTICE, write_project


def demo(
    output: options.Output = Path("boxwright-demo"),
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """Generate a synthetic inspection project and report on it. Nothing is downloaded.

    Example: boxwright demo -o demo --show
    """
    project = output / "synthetic-plates"
    write_project(project, progress)
    result = build_report(load_dataset(project), cfg=project / CFG_NAME)
    page = publish(result, output, NOTICE)
    if as_json:
        show_json(result.as_json() | {"synthetic": True})
    else:
        say(NOTICE)
        say(f"Project: {project}")
        show_findings(result, page)
    if show:
        open_result(page)
