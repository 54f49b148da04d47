"""Define the commands that make nightlies, and that find what broke one."""

import datetime
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from rockbuild.basics.errors import UsageError
from rockbuild.cli import completion
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import compression_option, contents_option, format_option, split_option, subcommand
from rockbuild.model import values
from rockbuild.model.events import Notice
from rockbuild.model.settings import FOLDERS, NETWORK, RELEASE, SETTINGS, VARIANT
from rockbuild.ui.layout import sentences

_STAGES = ("resolve", "build", "publish")
# Each of these parameters applies only to the stages named. "" stands for a run of all three.
_STAGES_OF_PARAMETER = {
    **dict.fromkeys(("components", "formats", "compression", "split", "contents", "date"), ("", "resolve")),
    **dict.fromkeys(("keep", "gpg_key"), ("", "publish")),
    **dict.fromkeys(("gpu", "launcher"), ("", "build")),
    "families": ("", "resolve", "build"),
    "night": ("build", "publish"),
}


class _Place(click.Path):
    """A parameter that is a path of this machine, which is made absolute, or an s3:// URL."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            if str(value).startswith("s3://"):
                return values.remote_cache(value, Path())
            return super().convert(values.path(value, Path()), param, ctx)
        except ValueError as error:
            self.fail(f"{error}; s3://BUCKET/PREFIX works too", param, ctx)


@subcommand("nightly", FOLDERS, "manifest", "targets", "profile", "host", "gpu", "launcher", NETWORK, "jobs", "memory",
            "push", "sign_key", "cluster", "tls", takes_gate=True)  # fmt: skip
@click.argument("components", nargs=-1, metavar="[COMPONENT]... [-- COMMAND...]", shell_complete=completion.components)
@click.option("--family", "families", metavar="TARGETS", multiple=True, shell_complete=completion.targets,
              help="Build one nightly for these GPU targets. Repeat the option for more nightlies. "
              "Use it in place of --targets.")  # fmt: skip
@format_option
@click.option("--output", "-o", metavar="DIR|URL", type=_Place(file_okay=False),
              help="Publish to this folder or s3:// URL. By default it is nights/ in the build folder.")  # fmt: skip
@click.option("--stage", type=click.Choice(_STAGES),
              help="Run only one stage: choose the commits, build them, or publish the results. By default all three "
              "run.")  # fmt: skip
@click.option("--night", metavar="ID",
              help="With --stage, the night to build or publish. "
              "By default it is the one that was resolved last.")  # fmt: skip
@click.option("--gpg-key", metavar="KEY",
              help="Sign the apt and dnf repositories with this key from your GnuPG keyring.")  # fmt: skip
@click.option("--keep", metavar="DAYS", type=click.IntRange(1, 36500), default=30, show_default=True,
              help="Remove published nightlies that are older than this many days.")  # fmt: skip
@click.option("--date", metavar="YYYYMMDD", type=click.DateTime(["%Y%m%d", "%Y-%m-%d"]),
              help="The date of the nightly. By default it is today, in UTC.")  # fmt: skip
@compression_option
@split_option
@contents_option
def nightly_command(invocation: Invocation, gate: tuple[str, ...], stage: str | None, **given: Any) -> None:
    """Build and publish the newest commits of upstream branches.

    It follows each git source that has a `branch` in the manifest, and builds one nightly for each --family of GPUs. If
    you give a COMMAND, it runs with each new ROCm on its paths, and that nightly is good only if it succeeds.
    """
    from rockbuild.operations.nightly import run_nightly
    from rockbuild.operations.nightly.options import NightlyOptions
    from rockbuild.package.inputs import PackageOptions
    from rockbuild.ui.nightlies import nightly_document, nightly_lines

    invocation.refuse("a nightly is always built whole, and always checked", "against", verify=False)
    if given["families"]:
        invocation.refuse("--family names the targets", "targets", hint="give them as one more --family")
    _refuse_options_of_other_stages(invocation, stage or "", gate)
    settings = invocation.settings
    options = NightlyOptions(
        output=given["output"] or str(settings.build_dir / "nights"),
        stage=stage,
        night=given["night"],
        names=given["components"],
        families=given["families"],
        formats=given["formats"],
        packaging=PackageOptions(compression=given["compression"], split=given["split"], contents=given["contents"]),
        gate=gate,
        today=(given["date"] or datetime.datetime.now(datetime.UTC)).date(),
        keep_days=given["keep"],
        gpg_key=given["gpg_key"],
    )
    _warn_of_future_date(invocation, options.today)
    with invocation.watching() as listener:
        report = run_nightly(settings, options, listener)
    invocation.answer(nightly_document(report), sentences(nightly_lines(report)), report.errors)


def _warn_of_future_date(invocation: Invocation, date: datetime.date) -> None:
    """Warn of a date that has not begun in any time zone, since nightlies are ordered by their dates."""
    if date > datetime.datetime.now(datetime.UTC).date() + datetime.timedelta(days=1):
        message = f"--date {date} is in the future, so no nightly of an earlier day can replace this one as the latest"
        invocation.listener(Notice(message, "if you did not mean that, delete this nightly's folder", warning=True))


def _refuse_options_of_other_stages(invocation: Invocation, stage: str, gate: tuple[str, ...]) -> None:
    """Fail if something was typed that this stage would have to ignore. The stage of a whole run is ""."""
    for what, stages in _typed_options(gate).items():
        if stage not in stages:
            where = f"--stage {stage}" if stage else "a run of all stages"
            raise UsageError("usage", f"{what} does not apply to {where}", hint=f"give it to --stage {stages[-1]}")
    if stage in ("build", "publish"):
        if stage == "build":
            invocation.refuse("--stage resolve has chosen the targets", "targets", hint="choose one with --family")
        reason = "--stage resolve has decided what is built"
        _refuse_what_locks_decide(invocation, reason, RELEASE, VARIANT, hint="give it to --stage resolve")


def _typed_options(gate: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """Return what was typed that applies only to some stages, each with those stages."""
    context = click.get_current_context()
    typed: dict[str, tuple[str, ...]] = {"a command after --": ("", "build")} if gate else {}
    for param in context.command.params:
        name = param.name or ""
        is_typed = context.get_parameter_source(name) == ParameterSource.COMMANDLINE and context.params[name] != ()
        if is_typed and name in _STAGES_OF_PARAMETER:
            typed[param.opts[0] if isinstance(param, click.Option) else "a component"] = _STAGES_OF_PARAMETER[name]
    return typed


def _refuse_what_locks_decide(invocation: Invocation, reason: str, *groups: str, hint: str | None = None) -> None:
    """Fail if a setting of these groups was typed, unless it gives a secret that a published lock lacks."""
    from rockbuild.operations.bisect import secret_overrides

    in_lockfile = {name for name in SETTINGS if SETTINGS[name].group in groups}
    invocation.refuse(reason, *(in_lockfile - {"overrides"}), hint=hint)
    given = values.overrides(invocation.flags.get("overrides", ()), Path()) if invocation.settings.overrides else {}
    if given.keys() - secret_overrides(given).keys():
        invocation.refuse(f"{reason}, and --set may only supply secrets", "overrides", hint=hint)


@subcommand("bisect", "build_dir", "cache_dir", "host", "require_sandbox", NETWORK, "jobs", "memory", takes_gate=True)
@click.argument("good", metavar="GOOD", type=_Place())
@click.argument("bad", metavar="BAD [-- COMMAND...]", type=_Place())
def bisect_command(invocation: Invocation, good: str, bad: str, gate: tuple[str, ...]) -> None:
    """Find the component and the commit that broke a nightly.

    GOOD and BAD are lock files or the folders of published nightlies, on this machine or on S3. rockbuild builds
    versions between the two. A version is bad if it fails to build or to pass its checks.

    If you give a COMMAND, it runs with each version's ROCm on its paths. Exit code 0 means good, 125 skips the version,
    and any other code means bad. If BAD builds and fails only your COMMAND, a version that fails to build is skipped.
    """
    from rockbuild.operations.bisect import bisect

    _refuse_what_locks_decide(invocation, "the two lock files decide what is built", VARIANT)
    with invocation.watching() as listener:
        suspects, trials = bisect(invocation.settings, good, bad, gate, listener)
    culprit = suspects[0] if len(suspects) == 1 else None
    components = list({suspect.component for suspect in suspects})
    document = {
        "component": components[0] if len(components) == 1 else None,
        "commit": culprit.commit if culprit else None,
        "suspects": [suspect.label for suspect in suspects],
        "trials": trials,
    }
    if culprit:
        lines = [f"the first bad change is: {culprit.label}"]
        if culprit.commit:
            lines.append(f"commit {culprit.commit}")
    else:
        lines = ["some commits could not be tested; the first bad change is one of:"]
        lines += [f"  {suspect.label}" for suspect in suspects]
    invocation.answer(document, sentences(lines))
