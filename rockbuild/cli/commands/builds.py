"""Define the commands that build, and those that check the machine and the tree."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from rockbuild import api
from rockbuild.basics.errors import UsageError
from rockbuild.cli import replay
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import PROJECT, UserPath, components_argument, dependents_option, subcommand
from rockbuild.config.resolve import files_read
from rockbuild.engine import stamp
from rockbuild.model.events import ignore
from rockbuild.model.outcome import Outcome
from rockbuild.model.settings import GROUPS, ISOLATION, NETWORK, Settings
from rockbuild.store.files import write_atomically
from rockbuild.ui.layout import sentences, table
from rockbuild.ui.outcomes import build_summary, findings_table, plan_table, simulation_table
from rockbuild.ui.text import transcript


@subcommand("build", *GROUPS, takes_gate=True)
@components_argument
@dependents_option
@click.option("--watch", is_flag=True,
              help="Keep running, and build again after each edit to a checkout that `develop` set up. "
              "If you add `-- COMMAND...`, that command runs after each good build.")  # fmt: skip
def build_command(
    invocation: Invocation, components: tuple[str, ...], dependents: bool, watch: bool, gate: tuple[str, ...]
) -> None:
    """Build ROCm, or only the components that you name.

    A component is built with all that it needs. If you name none, the whole --profile is built. The result goes into
    `dist/rocm` in the build folder. Whatever is in the cache already is not built again.
    """
    if watch:
        from rockbuild.cli.watch import keep_building
        from rockbuild.operations.build import build

        # The watch itself finds out when there is nothing to do, so its builds need no stamp.
        unstamped = partial(build, stamped=False)
        keep_building(invocation, partial(_build, invocation, unstamped, components, dependents), gate)
    # Without --watch, "--" only ends the options.
    outcome = _build(invocation, api.build, (*components, *gate), dependents)
    if outcome.from_stamp:
        with contextlib.suppress(OSError):  # The record only saves time.
            _record_answer(invocation.settings)


def _build(
    invocation: Invocation, build: Callable[..., Outcome], components: tuple[str, ...], dependents: bool
) -> Outcome:
    """Build once, print the answer, and return the outcome. A failed build raises."""
    with invocation.watching() as listener:
        outcome = build(invocation.settings, components, dependents=dependents, listener=listener)
    invocation.answer(outcome.as_json(), build_summary(outcome), outcome.errors)
    return outcome


def _record_answer(settings: Settings) -> None:
    """Record what was just printed, so that cli/replay.py can repeat it for as long as nothing changes."""
    path = Path(replay.answer_path())
    guessed_right_folder = path.parent == settings.folders.state
    is_transcript_whole = len(transcript) != transcript.maxlen
    if not guessed_right_folder or not is_transcript_whole:
        return
    started_ns = click.get_current_context().obj
    statuses = stamp.steady_statuses(settings, files_read(settings), started_ns)
    if statuses:
        write_atomically(path, replay.encode_answer(statuses, list(transcript)))


@subcommand("plan", *PROJECT, "remote_cache", "trust", "jobs")
@components_argument
@dependents_option
@click.option("--simulate", metavar="N", type=click.IntRange(1, 4096),
              help="Estimate the time on clusters of up to N machines with "
              "-j cores each, from recorded build times.")  # fmt: skip
@click.option("--rehearse", is_flag=True,
              help="Run only the configure step of each component, against "
              "the installed ROCm that --against names.")  # fmt: skip
def plan_command(
    invocation: Invocation, components: tuple[str, ...], dependents: bool, simulate: int | None, rehearse: bool
) -> None:
    """Show what a build would do and why, without building.

    The time shown for a component is that of its last build from scratch with this cache, not counting builds under
    `develop`. Without such a build, it is the time that the release has recorded.
    """
    if rehearse and (dependents or simulate):
        raise UsageError("usage", "--rehearse cannot be combined with --dependents or --simulate", hint="drop one")
    if rehearse:
        _rehearse(invocation, components)
        return
    outcome = api.plan(invocation.settings, components, dependents=dependents, listener=invocation.listener)
    document = outcome.as_json()
    lines = plan_table(outcome)
    if simulate:
        from rockbuild.operations import plan_simulate

        document["simulation"] = plan_simulate.simulate(invocation.settings, components, simulate, ignore)
        lines += simulation_table(document["simulation"])
    invocation.answer(document, lines)


def _rehearse(invocation: Invocation, components: tuple[str, ...]) -> None:
    from rockbuild.operations.rehearse import rehearse

    with invocation.watching() as listener:
        outcome = rehearse(invocation.settings, components, listener)
    lines = table([name, component.reason] for name, component in outcome.components.items())
    invocation.answer(outcome.as_json(), lines, outcome.errors)


@subcommand("fetch", *PROJECT, NETWORK, "cache_dir")
@components_argument
def fetch_command(invocation: Invocation, components: tuple[str, ...]) -> None:
    """Download everything that a build needs, for use offline.

    Afterwards `rockbuild build --offline` works. With `--bundle FILE`, the downloads are also written to one file that
    you can take to another machine.
    """
    from rockbuild.operations.fetch import check_destination, fetch, write_bundle

    invocation.refuse("only `build` and `nightly` push to the remote cache", push=True)
    # Elsewhere --bundle names an archive to read, so here it is taken away before the settings are resolved.
    typed_bundle = invocation.flags.pop("bundle", None)
    bundle = None if typed_bundle is None else Path(os.path.expanduser(typed_bundle)).absolute()
    settings = invocation.settings
    if bundle:
        check_destination(settings, bundle)
    with invocation.watching() as listener:
        failures = fetch(settings, components, listener)
        errors = [error for error in failures.values() if error]
        lines = [f"{len(failures) - len(errors)} of {len(failures)} components are in {settings.cache_dir}"]
        if bundle and not errors:
            write_bundle(settings, components, bundle, listener)
            lines += sentences([f"wrote {bundle}; build from it with: rockbuild build --offline --bundle FILE"])
    statuses = {name: {"status": "failed" if error else "fetched"} for name, error in failures.items()}
    invocation.answer({"components": statuses, "bundle": None if errors else bundle}, lines, errors)


@subcommand("verify", "build_dir", "host", "gpu", "launcher", "jobs")
@components_argument
@click.option("--tree", metavar="DIR", type=UserPath(),
              help="Check the ROCm tree in this folder, such as an "
              "unpacked tarball, in place of the build folder's.")  # fmt: skip
@click.option("--record", metavar="FILE", type=UserPath(),
              help="If every check passes, write down in this file which "
              "component versions were built and checked.")  # fmt: skip
def verify_command(invocation: Invocation, components: tuple[str, ...], tree: Path | None, record: Path | None) -> None:
    """Check that the built ROCm is complete and works.

    It inspects every file, and then compiles and runs small test programs. With --gpu it also runs kernels on a GPU. If
    you name components, only those are checked.
    """
    from rockbuild.operations.verify import verify

    folder = tree.resolve() if tree else invocation.settings.dist
    with invocation.watching() as listener:
        verdict = verify(invocation.settings, folder, components, listener, record)
    lines = sentences([f"{folder}: {verdict.summary()}"]) if verdict.ok else []
    document = {
        "dist": folder,
        "paths": verdict.files,
        "smoke": verdict.smoke,
        "gpu": list(map(vars, verdict.kernels.passed)),
    }
    invocation.answer(document, lines, verdict.errors())


@subcommand("clean", "build_dir", "cache_dir")
@components_argument
@click.option("--forget", is_flag=True, help="Also remove the settings that the build folder has saved.")
@click.option("--cache", is_flag=True, help="Also empty the cache of downloads, finished builds and object files.")
def clean_command(invocation: Invocation, components: tuple[str, ...], forget: bool, cache: bool) -> None:
    """Remove what was built, or have components compiled again.

    If you name no component, it removes the ROCm tree, the work folders and the logs from the build folder. If you name
    components, the next build compiles them again.
    """
    from rockbuild.operations import clean

    settings = invocation.settings
    if components and (forget or cache):
        raise UsageError(
            "usage", "--forget and --cache cannot be limited to components", hint="leave out the components"
        )
    if components:
        removed = clean.clean_components(settings, components, invocation.listener)
    else:
        removed = clean.clean_folder(settings, invocation.listener, forget=forget)
        if cache:
            removed += clean.clean_cache(settings)
    invocation.answer({"removed": removed}, [f"removed {path}" for path in removed] or ["nothing to remove"])


@subcommand("doctor", "build_dir", "cache_dir", "manifest", "profile", "targets", ISOLATION, "jobs", "memory")
@components_argument
def doctor_command(invocation: Invocation, components: tuple[str, ...]) -> None:
    """Check that this machine can build ROCm and use its GPUs.

    It lists every missing tool, with the command that installs it. If you name components, it checks what those need.
    With --gpu it fails if no GPU is usable.
    """
    from rockbuild.operations.doctor import examine_machine

    settings = invocation.settings
    # A launcher implies --gpu, but its GPU may be another machine's.
    require_gpu = settings.gpu if settings.launcher is None else bool(invocation.flags.get("gpu"))
    findings = examine_machine(settings, components, invocation.listener, require_gpu=require_gpu)
    findings = [replace(finding, hint=finding.hint and invocation.pasteable(finding.hint)) for finding in findings]
    document = {"checks": {finding.subject: finding.as_json() for finding in findings}}
    errors = [finding.error for finding in findings if finding.error]
    invocation.answer(document, findings_table(findings), errors)
