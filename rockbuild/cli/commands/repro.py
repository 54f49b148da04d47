from rockbuild.basics.errors import RockbuildError
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import components_argument, subcommand
from rockbuild.ui.watching import watching


@subcommand("repro")
@components_argument
def command(invocation: Invocation, components: tuple[str, ...]) -> None:
    """Build twice without caches, under different conditions, and compare."""
    from rockbuild.operations.repro import reproduce

    invocation.refuse("it builds here, without caches", "cluster", push=True, compiler_cache=True)
    with watching() as listener:
        comparison = reproduce(invocation.settings, components, listener)
    errors, differences = comparison.errors, comparison.differences
    if differences:
        details = [f"{each.component}: {each.path} ({' and '.join(each.between)} build)" for each in differences]
        folder = invocation.settings.build_dir / "repro/run/differences"
        hint = f"both versions are under {folder}, with diffoscope's report if that is installed"
        errors = [RockbuildError("not-reproducible", "some files differ between builds", hint=hint, details=details)]
    differing = {each.component for each in differences}
    verdicts = {
        name: {"paths": count, "reproducible": name not in differing} for name, count in comparison.files.items()
    }
    lines = [
        f"{name}: {'DIFFERS' if name in differing else f'all {count} paths the same'}"
        for name, count in comparison.files.items()
    ]
    invocation.answer({"components": verdicts, "differences": [vars(each) for each in differences]}, lines, errors)
