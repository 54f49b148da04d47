"""Define the commands that answer questions about a build, a release or GPU targets."""

import json
import shutil
import sys
from pathlib import Path

import click

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.cli import completion
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import PROJECT, UserPath, component_argument, components_argument, subcommand
from rockbuild.model.settings import RELEASE
from rockbuild.store.files import write_atomically
from rockbuild.ui.graphs import FORMATS
from rockbuild.ui.layout import Cell, table


@subcommand("why", *PROJECT)
@component_argument
def why_command(invocation: Invocation, component: str) -> None:
    """Explain why a component was rebuilt, or will be.

    It follows the dependencies back to the file, option or target that changed.
    """
    from rockbuild.operations.why import explain
    from rockbuild.ui.explanations import explanation_lines

    explanation = explain(invocation.settings, component, invocation.listener)
    causes = [cause.as_json() for cause in explanation.causes]
    document = {"component": explanation.component, "state": explanation.state, "causes": causes}
    invocation.answer(document, explanation_lines(explanation))


@subcommand("log", "build_dir")
@click.argument("component", required=False, shell_complete=completion.components)
@click.option("--path", "path_only", is_flag=True, help="Print the path of the log in place of its text.")
def log_command(invocation: Invocation, component: str | None, path_only: bool) -> None:
    """Print a component's build log, or else the newest log."""
    from rockbuild.model.release import load_release

    settings = invocation.settings
    oldest_first = sorted(settings.folders.logs.glob("*.log"), key=lambda path: path.stat().st_mtime)
    logs = {path.stem: path for path in oldest_first}
    name = component or next(reversed(logs), None)
    if name and name not in logs:  # It may be another spelling of a component's name.
        name = load_release(settings.manifest).component(name).name
    if name not in logs:
        clean = Subcommand(f"clean {name or 'COMPONENT'}")
        hint = Hint("a component that came from the cache has no log; ", clean, " makes the next build compile it")
        raise RockbuildError("no-log", f"{settings.build_dir} has no log" + (f" of {name}" if name else ""), hint=hint)
    if path_only or invocation.as_json:
        invocation.answer({"component": name, "log": logs[name]}, [str(logs[name])])
    else:
        with logs[name].open("rb") as log:
            shutil.copyfileobj(log, sys.stdout.buffer)


@subcommand("report", "build_dir")
@click.option("--output", "-o", metavar="FILE", type=UserPath(dir_okay=False),
              help="Write to this file. By default it is `report.html` in the build folder.")  # fmt: skip
@click.option("--failure", is_flag=True,
              help="Write `failure.txt` in place of the page, to send with a bug report. It leaves out secrets and "
              "the names of your folders.")  # fmt: skip
def report_command(invocation: Invocation, output: Path | None, failure: bool) -> None:
    """Write an HTML report on where the last build spent its time.

    It describes the last build that built something. A trace for the Perfetto viewer is written beside the page.
    """
    if failure:
        _report_failure(invocation, output or invocation.settings.build_dir / "failure.txt")
        return
    from rockbuild.operations.report import make_report
    from rockbuild.ui.report import page
    from rockbuild.ui.trace import trace

    report = make_report(invocation.settings)
    page_path = output or invocation.settings.build_dir / "report.html"
    trace_path = page_path.with_suffix(".trace.json")
    _refuse_foreign_file(page_path, b"<title>rockbuild: ")
    _refuse_foreign_file(trace_path, b'{"traceEvents"')
    write_atomically(page_path, page(report).encode(errors="replace"))
    write_atomically(trace_path, json.dumps(trace(report.run)).encode())
    document = {"report": page_path, "trace": trace_path, "critical_path": report.critical_path}
    invocation.answer(document, [f"wrote {page_path}", f"wrote {trace_path}, for Perfetto"])


def _refuse_foreign_file(path: Path, marker: bytes) -> None:
    """Fail rather than replace a file that is not an earlier report, which has `marker` near its start."""
    if path.is_file() and path.stat().st_size and marker not in path.read_bytes()[:300]:
        raise UsageError("exists", f"{path} exists, and is not a report", hint="choose another --output")


def _report_failure(invocation: Invocation, path: Path) -> None:
    from rockbuild.operations.failure_report import HEAD, failure_report

    _refuse_foreign_file(path, HEAD.encode())
    write_atomically(path, failure_report(invocation.settings).encode(errors="replace"))
    invocation.answer({"report": path}, [f"wrote {path}; read it before you send it"])


@subcommand("list", "build_dir", RELEASE)
@components_argument
def list_command(invocation: Invocation, components: tuple[str, ...]) -> None:
    """List the components and profiles of the release, and say how far each component was tested.

    With COMPONENT, print all that is known of that component, such as the GPU targets for which it was tested, and the
    time and memory that its build takes.
    """
    from rockbuild.operations.list import list_release
    from rockbuild.ui.listings import component_lines, listing_lines

    listing = list_release(invocation.settings, components)
    invocation.answer(listing, component_lines(listing) if components else listing_lines(listing))


@subcommand("targets")
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=completion.targets)
def targets_command(invocation: Invocation, names: tuple[str, ...]) -> None:
    """List the GPUs that ROCm can be built for.

    Each target is shown with its families and products. If you give names, such as MI300X or native, it shows the
    targets that they stand for.
    """
    from rockbuild.model.targets import gpu_table, parse_targets, processor_of

    processors = gpu_table().processors
    typed = ",".join(filter(None, [" ".join(names), *invocation.flags.get("targets", ())]))
    targets = parse_targets(typed) if typed else list(processors)
    chosen = {target: processors[processor_of(target)] for target in targets}
    rows: list[tuple[Cell, ...]] = [("TARGET", "FEATURES", "FAMILIES", "PRODUCTS, OR TARGETS COVERED")]
    for target, processor in chosen.items():
        features = ",".join(processor.features) or "-"
        rows.append((target, features, processor.families or "-", processor.products or processor.covers))
    document = {"targets": {target: vars(processor) for target, processor in chosen.items()}}
    invocation.answer(document, table(rows))


@subcommand("graph", "build_dir", RELEASE, "profile", "targets", "with_tests")
@components_argument
@click.option("--format", "format_name", type=click.Choice(list(FORMATS), case_sensitive=False),
              default="tree", show_default=True,
              help="Print a text tree, or input for Graphviz or Mermaid.")  # fmt: skip
def graph_command(invocation: Invocation, components: tuple[str, ...], format_name: str) -> None:
    """Show how the components depend on each other."""
    from rockbuild.planner.plan import load_project, profile_members

    project = load_project(invocation.settings)
    graph = project.graph
    named = [project.release.component(name).name for name in components]
    shown = graph.to_build(named or profile_members(project))
    edges = {}
    described = {}
    for name in graph.order:
        if name in shown:
            at_run_time = {dependency: graph.is_runtime(name, dependency) for dependency in graph.needs(name)}
            edges[name] = at_run_time
            described[name] = {
                "depends": [dependency for dependency in at_run_time if at_run_time[dependency]],
                "build_depends": [dependency for dependency in at_run_time if not at_run_time[dependency]],
            }
    invocation.answer({"components": described}, FORMATS[format_name](edges))
