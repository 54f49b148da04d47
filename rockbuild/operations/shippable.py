"""Decide whether the build folder's tree may be shipped, for `package` and `install`."""

from collections.abc import Iterable

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder.isolation.buildroot import BuildRoots
from rockbuild.dist.assemble import TreeRecord
from rockbuild.dist.ownership import tree_written_to
from rockbuild.dist.stack import STACK_PATH, Stack, public_pins, read_stack
from rockbuild.dist.verify import verify_tree
from rockbuild.engine.as_built import require_as_chosen
from rockbuild.engine.cache_status import last_results
from rockbuild.engine.session import Session
from rockbuild.model.events import TREE, Phase
from rockbuild.package.formats import Format
from rockbuild.package.inputs import PackageInput, PackageOptions, read_unedited_tree


def shippable_tree(session: Session, options: PackageOptions, formats: Iterable[Format] = ()) -> PackageInput:
    """Return the build folder's tree, and refuse it unless it is whole, verified and made of pinned sources.

    Each of `formats` may refuse it too.
    """
    settings = session.settings
    stack = read_stack(settings.dist)
    require_as_chosen(session.project)
    if settings.require_sandbox and stack.mode != "sandbox":
        raise UsageError("stale-tree", "the tree was built without the sandbox", hint="build it with --require-sandbox")
    _require_public_urls(stack)
    if not options.allow_develop:
        _require_pinned(stack)
    _require_trusted(session, stack)
    record = TreeRecord.load(session.folders)
    if record.unfinished:
        message = f"the tree lacks {', '.join(record.unfinished)}, which failed or could not start"
        raise RockbuildError("stale-tree", message, hint="build again until it succeeds, or choose another --profile")

    session.listener(Phase(TREE, "verify"))
    tree = read_unedited_tree(settings.dist, tree_written_to(settings.dist) | record.tree())
    epoch = stack.epoch if settings.epoch is None else settings.epoch
    build_roots = BuildRoots(session.run, session.project.lock, session.fetcher)
    shipped = PackageInput(settings.dist, tree, stack, options, epoch, settings.prefix, build_roots)
    for package_format in formats:
        package_format.check(shipped)
    if settings.verify:  # The build's own verification may have been only a developer's quick audit.
        errors = verify_tree(session.builder, settings.dist, to_compare=()).errors()
        if errors:
            raise errors[0]
    return shipped


def _require_public_urls(stack: Stack) -> None:
    if any(component.source != public_pins(component) for component in stack.components.values()):
        message = f"{STACK_PATH} has a URL with a query, which may hold a token"
        raise RockbuildError(
            "stale-tree", message, hint=Hint(Subcommand("build"), " writes it again without the query")
        )


def _require_pinned(stack: Stack) -> None:
    """Refuse a tree that its pins alone would not give again."""
    faults = []
    for name, component in stack.components.items():
        if component.develop:
            faults.append(f"{name} is built from a checkout")
        if component.out_of_date:
            faults.append(f"{name} is out of date")
    if stack.against:
        faults.append("part of it comes from --against")
    if faults:
        stop = Subcommand("develop --stop NAME")
        hint = Hint("return to the manifest's sources (", stop, ", --no-against) and build, or pass --allow-develop")
        raise RockbuildError(
            "developed", "the ROCm tree differs from what the manifest describes", hint=hint, details=faults
        )


def _require_trusted(session: Session, stack: Stack) -> None:
    """Refuse a tree that holds a result whose signers the user does not trust now."""
    untrusted = []
    for name, component in stack.components.items():
        if component.borrowed:
            continue
        latest, _ = last_results(session.folders, name)
        if latest and not session.store.trusts(latest.believed):
            untrusted.append(name)
    if untrusted:
        message = f"no key of --trust has signed {', '.join(untrusted)}"
        raise UsageError("stale-tree", message, hint=Hint("run ", Subcommand("build"), " with these keys first"))
