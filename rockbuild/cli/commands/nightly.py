import datetime
from pathlib import Path

import click

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import UserPath, components_argument, compression_option, split_option, subcommand
from rockbuild.ui.watching import watching


@subcommand("nightly")
@components_argument
@click.option("--output", "-o", metavar="DIR", type=UserPath(file_okay=False),
              help="Where to publish; nights/ in the build folder by default.")  # fmt: skip
@click.option(
    "--keep", metavar="DAYS", type=click.IntRange(1, 36500), default=30, help="Remove older nights; 30 by default."
)
@click.option(
    "--date", metavar="YYYYMMDD", type=click.DateTime(["%Y%m%d", "%Y-%m-%d"]), help="Today in UTC by default."
)
@compression_option
@split_option
def command(
    invocation: Invocation,
    components: tuple[str, ...],
    output: Path | None,
    keep: int,
    date: datetime.datetime | None,
    compression: str,
    split: bool,
) -> None:
    """Build the newest commits of tracked branches, and publish tarballs."""
    from rockbuild.operations.nightly import run_night
    from rockbuild.package.nights import Nights
    from rockbuild.package.product import Choices

    invocation.refuse("a night is built from its pins, and always checked", "against", verify=False)
    settings = invocation.settings
    today = (date or datetime.datetime.now(datetime.UTC)).date()
    with watching() as listener:
        nights = Nights(output.absolute() if output else settings.build_dir / "nights", listener)
        choices = Choices(compression=compression, split=split)
        report = run_night(settings, components, nights, choices, today=today, keep_days=keep, listener=listener)
    night, previous = report.night, report.previous and report.previous.name
    folder = night and nights.folder / night.name
    if night is None:
        result, lines = "unchanged", [f"nothing changed since {previous}, so nothing is published"]
    elif night.ok:
        result, lines = "published", [f"published {folder}"]
    else:
        result, lines = "failed", [f"the night failed, and latest stays as it was; its lock and report are in {folder}"]
    lock = night and nights.folder / night.name / night.lock
    document = {"result": result, "night": folder, "lock": lock, "previous": previous, "expired": report.expired}
    lines += [f"expired {name}" for name in report.expired]
    invocation.answer(report.outcome.as_json() | document, lines, report.outcome.errors)
