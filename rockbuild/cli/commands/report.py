import json
from pathlib import Path

import click

from rockbuild.basics.errors import UsageError
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import UserPath, subcommand
from rockbuild.store.files import write_atomically


@subcommand("report")
@click.option("--output", "-o", metavar="FILE", type=UserPath(dir_okay=False),
              help="The page; report.html in the build folder by default. The trace goes beside it.")  # fmt: skip
def command(invocation: Invocation, output: Path | None) -> None:
    """Write an HTML page and a Perfetto trace of the last build."""
    from rockbuild.operations.report import make_report
    from rockbuild.ui.report import page
    from rockbuild.ui.trace import trace

    report = make_report(invocation.settings.folders)
    page_path = output or invocation.settings.build_dir / "report.html"
    trace_path = page_path.with_suffix(".trace.json")
    for path, start in ((page_path, b"<title>rockbuild: "), (trace_path, b'{"traceEvents"')):
        if path.is_file() and path.stat().st_size and start not in path.read_bytes()[:300]:
            raise UsageError("exists", f"{path} exists, and is not a report", hint="choose another --output")
    write_atomically(page_path, page(report).encode(errors="replace"))
    write_atomically(trace_path, json.dumps(trace(report.run)).encode())
    document = {"report": page_path, "trace": trace_path, "critical_path": report.critical_path}
    invocation.answer(document, [f"wrote {page_path}", f"wrote {trace_path}, for Perfetto"])
