"""Define the commands that make packages, and the checks that go with them."""

from pathlib import Path
from typing import Any

import click

from rockbuild.basics.errors import RockbuildError
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import (
    PROJECT,
    UserPath,
    allow_develop_option,
    components_argument,
    compression_option,
    contents_option,
    format_option,
    split_option,
    subcommand,
)


@subcommand("package", "build_dir", "prefix")
@format_option
@click.option("--output", "-o", metavar="DIR", type=UserPath(file_okay=False),
              help="Write the packages to this folder. By default it is packages/ in the build folder.")  # fmt: skip
@compression_option
@split_option
@contents_option
@click.option("--name", default="rocm", show_default=True, help="The word that package names start with.")
@click.option("--vendor", default="rockbuild", show_default=True,
              help="The maintainer or vendor that the packages name.")  # fmt: skip
@click.option("--package-version", "version", metavar="VERSION",
              help="The version of the packages. By default it is the release's.")  # fmt: skip
@click.option("--revision", default="1", show_default=True,
              help="The revision of debs and rpms, which follows their version.")  # fmt: skip
@allow_develop_option
def package_command(invocation: Invocation, formats: tuple[str, ...], output: Path | None, **options: Any) -> None:
    """Make tarballs, debs, rpms, wheels or container images.

    It packages the ROCm tree that you have built. It also writes checksums, a software bill of materials (SBOM), a
    provenance record and modulefiles.
    """
    from rockbuild.operations.package import package
    from rockbuild.package.inputs import PackageOptions

    folder = output.absolute() if output else invocation.settings.build_dir / "packages"
    with invocation.watching() as listener:
        files = package(invocation.settings, formats, PackageOptions(**options), folder, listener)
    invocation.answer({"output": folder, "files": files}, [f"wrote {path}" for path in files])


@subcommand("install", "build_dir", "prefix")
@click.option("--destdir", metavar="DIR", envvar="DESTDIR", type=UserPath(),
              help="Install below this folder as if it were the root, to stage a package. "
              "By default it is $DESTDIR.")  # fmt: skip
@allow_develop_option
def install_command(invocation: Invocation, destdir: Path | None, allow_develop: bool) -> None:
    """Copy the built ROCm to the folder that --prefix names."""
    from rockbuild.operations.install import install

    with invocation.watching() as listener:
        folder, count = install(invocation.settings, destdir and destdir.absolute(), allow_develop, listener)
    invocation.answer({"installed": folder, "paths": count}, [f"installed {count} files in {folder}"])


@subcommand("repro", *PROJECT, "jobs", "memory")
@components_argument
def repro_command(invocation: Invocation, components: tuple[str, ...]) -> None:
    """Check that building twice gives exactly the same files.

    The two builds use no cached results, and run under different conditions.
    """
    from rockbuild.operations.repro import reproduce

    invocation.refuse("`repro` builds on this machine, without caches", "cluster", push=True, compiler_cache=True)
    with invocation.watching() as listener:
        comparison = reproduce(invocation.settings, components, listener)
    errors = comparison.errors
    differences = comparison.differences
    if differences:
        details = [f"{each.component}: {each.path} ({' and '.join(each.between)} build)" for each in differences]
        folder = invocation.settings.build_dir / "repro/run/differences"
        hint = f"both versions are under {folder}, with diffoscope's report if that is installed"
        errors = [RockbuildError("not-reproducible", "some files differ between builds", hint=hint, details=details)]
    differing = {each.component for each in differences}
    verdicts = {}
    lines = []
    for name, count in comparison.files.items():
        verdicts[name] = {"paths": count, "reproducible": name not in differing}
        lines.append(f"{name}: DIFFERS" if name in differing else f"{name}: all {count} files are identical")
    invocation.answer({"components": verdicts, "differences": [vars(each) for each in differences]}, lines, errors)
