from pathlib import Path
from typing import Any

import click

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import UserPath, allow_develop_option, compression_option, split_option, subcommand
from rockbuild.package.formats import FORMATS
from rockbuild.ui.watching import watching


@subcommand("package")
@click.option("--format", "formats", type=click.Choice(list(FORMATS), case_sensitive=False),
              multiple=True, default=["tar"], help="What to make; tar by default. May be repeated.")  # fmt: skip
@click.option("--output", "-o", metavar="DIR", type=UserPath(file_okay=False),
              help="Where to put it; packages/ in the build folder by default.")  # fmt: skip
@compression_option
@split_option
@click.option("--name", default="rocm", show_default=True, help="What the names of packages start with.")
@click.option("--vendor", default="rockbuild", show_default=True, help="Their maintainer or vendor.")
@click.option("--package-version", "version", metavar="VERSION", help="Their version; the release's by default.")
@click.option("--revision", default="1", show_default=True, help="The revision of debs and rpms.")
@allow_develop_option
def command(invocation: Invocation, formats: tuple[str, ...], output: Path | None, **choices: Any) -> None:
    """Package the tree, with checksums, an SBOM, provenance and modulefiles."""
    from rockbuild.operations.package import package
    from rockbuild.package.product import Choices

    folder = output.absolute() if output else invocation.settings.build_dir / "packages"
    with watching() as listener:
        files = package(invocation.settings, formats, Choices(**choices), folder, listener)
    invocation.answer({"output": folder, "files": files}, [f"wrote {path}" for path in files])
