"""Read the base tree of --against, a folder or tarball that supplies every component which is not being built.

The base tree is only ever read.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rockbuild.basics.errors import UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder.finish.declared import matching
from rockbuild.builder.finish.elf import DamagedElf, is_host_elf, read_elf, version_key
from rockbuild.builder.finish.offload import DamagedOffloadBundle, device_targets
from rockbuild.builder.finish.system_libraries import SYSDEPS
from rockbuild.dist.stack import STACK_PATH, StackComponent, parse_stack, public_pins
from rockbuild.engine.cache_status import BASE_TREE
from rockbuild.engine.session import Session
from rockbuild.model.events import Notice
from rockbuild.planner.component_targets import select_targets
from rockbuild.planner.plan import Plan
from rockbuild.planner.steps import PREFIX
from rockbuild.sources import archives
from rockbuild.store.file_status import signature
from rockbuild.store.folders import scan
from rockbuild.store.store import Store
from rockbuild.store.tree import Entry, Tree, with_relative_links


@dataclass(frozen=True)
class BaseTree:
    """The tree of --against as it lies in the store, without the files of the components that are being built."""

    digest: str
    components: dict[str, StackComponent]  # These come from its stack.json, and are empty if it has none.
    owners: dict[str, str]  # This gives the component of each path, also from its stack.json.


def known_outputs(base_tree: BaseTree | None) -> dict[str, str]:
    """Return the tree digests that are known before any step runs, which is only that of the base tree."""
    return {BASE_TREE: base_tree.digest} if base_tree else {}


def borrow(session: Session, plan: Plan) -> BaseTree | None:
    """Store the tree of --against and check that it has what the plan needs. Return None without that option."""
    against = session.settings.against
    if against is None:
        return None
    session.store.open_for_writing()
    tree = read_other_tree(session, against)
    components: dict[str, StackComponent] = {}
    owners: dict[str, str] = {}
    stack_entry = tree.pop(STACK_PATH, None)
    if stack_entry is not None:
        stack = parse_stack(session.store.read(stack_entry), against)
        owners = stack.files
        components = {
            name: each.model_copy(update={"borrowed": True, "source": public_pins(each)})
            for name, each in stack.components.items()
            if name not in plan.steps
        }
    # What is being rebuilt must not find its own old headers. Bundled libraries stay, since others may share them.
    tree = {
        path: entry for path, entry in tree.items() if owners.get(path) not in plan.steps or path.startswith(SYSDEPS)
    }
    missing = list(_missing_parts(session.store, plan, tree, None if stack_entry is None else components))
    if missing:
        hint = "name those components too, so that they are built, or choose other --targets"
        raise UsageError("against-incomplete", f"{against} lacks what this build needs", hint=hint, details=missing)
    tree = _extras_needed(session.store, plan, components, owners) | tree
    if runtimes := session.builder.isolation.pinned_runtimes:
        _refuse_newer_runtimes(session.store, plan, tree, against, runtimes)
    return BaseTree(session.store.add_tree(tree), components, owners)


def _extras_needed(store: Store, plan: Plan, components: Mapping[str, StackComponent], owners: dict[str, str]) -> Tree:
    """Return the extras that the plan's steps are built with and the base tree lacks, and add them to `owners`.

    They come from the cache, which has them once it has built the same files. Otherwise the build is refused.
    """
    release = plan.project.release
    extras: Tree = {}
    for step in plan.steps.values():
        for name in (release.component(spelling).name for spelling in step.recipe.needs_extras if step.compiles):
            if name not in components or not components[name].left_out:
                continue
            if not store.has_tree(components[name].output):
                against = plan.project.settings.against
                message = f"{step.name} needs files of {name} that only --extras installs, and {against} lacks them"
                together = Subcommand(f"build {name} {' '.join(plan.named)}")
                hint = Hint(together, f" builds that too; or use a tree that was built with --extras {name}")
                raise UsageError("against-incomplete", message, hint=hint)
            whole = store.tree(components[name].output)
            extras |= whole
            owners |= dict.fromkeys(whole.keys() - owners.keys(), name)
    return extras


def read_other_tree(session: Session, path: Path) -> Tree:
    """Read a folder or a tarball into the store, and return it as a tree whose links into itself are relative."""
    settings = session.settings
    if path.is_relative_to(settings.dist) or settings.build_dir.is_relative_to(path):
        message = (
            f"--against {path} overlaps this build folder, "
            "and rockbuild never writes into the ROCm that --against names"
        )
        raise UsageError("usage", message, hint="choose another --build-dir")
    if not path.exists():
        raise UsageError("missing-file", f"--against {path} does not exist", hint="fix the path, or pass --no-against")
    if path.is_dir():
        if not session.store.get_fact("signatures", str(path)):  # Only the first reading takes long.
            session.listener(Notice(f"reading {path} into the cache"))
        tree = scan(session.store, path, cache_digests=True)
    else:
        tree = _read_tarball(session, path)
    # An absolute link may name the folder where the tree is now, or the prefix that it was built for.
    tree = with_relative_links(tree, str(path))
    return with_relative_links(tree, PREFIX)


def _read_tarball(session: Session, path: Path) -> Tree:
    """Unpack a tarball into the store unless that was done before, and strip the folders above its bin/ and lib/."""
    store = session.store
    subject = [str(path), signature(os.stat(path))]
    digest = store.get_fact("tarballs", subject).get("tree")
    if not (digest and store.has_tree(digest)):
        session.listener(Notice(f"reading {path} into the cache"))
        unpacked = archives.unpack(store, path, path.name, session.run.supervisor.check)
        digest = store.add_tree(unpacked)
        store.put_fact("tarballs", subject, {"tree": digest})
    tree = store.tree(digest)
    while not any(name.startswith(("bin/", "lib/", "include/", "share/")) for name in tree):
        inner = archives.without_top_folder(tree)
        if inner is tree:
            break
        tree = inner
    return tree


def _missing_parts(store: Store, plan: Plan, tree: Tree, listed: dict[str, StackComponent] | None) -> Iterator[str]:
    """Yield a message for each needed component that the base tree lacks, or has without code for a GPU target.

    `listed` are the components of its stack.json. If it has none, the targets are read from the files themselves.
    """
    for name in sorted(plan.borrowed):
        component = plan.project.release.components[name]
        check = component.recipe.check
        absent = [pattern for pattern in check.files if not matching(tree, pattern)]
        described = listed.get(name) if listed else None
        # An older tree may have a component's files as part of another component.
        is_known_by_files = listed is None or bool(check.files)
        if absent or not (described or is_known_by_files):
            yield f"{name} is missing" + (f": no {', '.join(absent)}" if absent else "")
        elif described or check.device_code:
            found = set(described.targets) if described else _targets_in(store, tree, check.device_code)
            needed = select_targets(component, plan.project.targets).targets
            if lacking := sorted(set(needed) - found):
                yield f"{name} has no code for {', '.join(lacking)}"


def _refuse_newer_runtimes(store: Store, plan: Plan, tree: Tree, against: Path, runtimes: Mapping[str, str]) -> None:
    """Refuse a base tree whose files need a newer glibc or libstdc++ than the build root's `runtimes`."""
    needs = []
    for name in sorted(plan.borrowed):
        for pattern in plan.project.release.components[name].recipe.check.files:
            for path in matching(tree, pattern):
                if need := _unmet_runtime(store, tree[path], runtimes):
                    needs.append(f"{name} needs {need}")
    if needs:
        message = f"{against} was built for a newer Linux than the one in the build sandbox"
        raise UsageError("against-too-new", message, hint="add --host", details=dict.fromkeys(needs))


def _targets_in(store: Store, tree: Tree, patterns: tuple[str, ...]) -> set[str]:
    """Return the GPU targets that the matching files have code for, or none if one of the files is damaged."""
    files = [tree[path] for pattern in patterns for path in matching(tree, pattern) if tree[path].is_file]
    try:
        return {target for entry in files for target in device_targets(Path(store.path_of(entry)))}
    except DamagedOffloadBundle:
        return set()


def _unmet_runtime(store: Store, entry: Entry, runtimes: Mapping[str, str]) -> str | None:
    """Describe the symbol version that an ELF file needs and `runtimes` lack. Return None for any other file."""
    if not entry.is_file or not is_host_elf(store.path_of(entry)):
        return None
    try:
        elf = read_elf(store.path_of(entry))
    except DamagedElf:
        return None
    for library, needed in (("GLIBC", elf.glibc), ("GLIBCXX", elf.glibcxx)):
        present = runtimes[library]
        if needed and version_key(needed) > version_key(present):
            return f"{library}_{needed}, and the sandbox has {present}"
    return None
