"""Bringing a developer's edits into a work folder that has been built in.

Only a compile is known to leave nothing behind but its object. So the folder is kept only if nothing but compiles used
the files that were edited, added or removed. `listings.py` deals with programs that only listed their folders.
"""

from rockbuild.builder.context import BuildContext
from rockbuild.builder.pool.monitor import LINKER
from rockbuild.builder.reads import ALWAYS_REDONE, CONFIGURING, READ, UNTRACED, Use, uses_in
from rockbuild.builder.source_readers import changed_paths, readers_of_changes
from rockbuild.builder.systems.cmake.listings import Doubts
from rockbuild.builder.systems.cmake.ninja import NinjaFolder
from rockbuild.builder.systems.cmake.reruns import written_into_source
from rockbuild.store.files import write_atomically
from rockbuild.store.tree import Tree


def apply_edits(context: BuildContext, folder: NinjaFolder) -> str | None:
    """Update the work folder's source, and remove the outputs that the edits affect.

    Return None on success, or else the reason why the edits need a new work folder.
    """
    work_dir = context.work_dir
    before = work_dir.recorded_source() or {}
    after = context.inputs.source
    if before == after:
        return None
    uses = uses_in(work_dir.reads)
    for path in changed_paths(before, after):
        file = work_dir.source / path
        if path in before and before[path].is_file and file.exists() and file.stat().st_nlink > 1:
            return f"{path} is the target of a link, so rockbuild cannot tell what depends on it"
    source = context.recorded_path("source")
    readers = readers_of_changes(work_dir, source, uses, before, after, exempt=[ALWAYS_REDONE])
    compiles = {reader: path for reader, path in readers.by_listing.items() if reader.startswith("/")}
    listers = {reader: path for reader, path in readers.by_listing.items() if reader not in compiles}
    reason = _remove_affected_outputs(context, folder, uses, compiles | readers.by_name)
    reason = reason or _doubt_listers(context, folder, listers, before)
    if reason:
        return reason
    work_dir.update_source(before, after)
    return None


def _doubt_listers(context: BuildContext, folder: NinjaFolder, listers: dict[str, str], before: Tree) -> str | None:
    """See to it that the programs which listed a changed folder run again. Return a reason if they cannot."""
    if not listers:
        return None
    work_dir = context.work_dir
    lister, path = min(listers.items())
    has_jobs = bool(listers.keys() - {CONFIGURING})
    # A second run would start from what the first wrote into the source.
    if written_into_source(work_dir, before) or (has_jobs and not folder.snapshot.exists()):
        return f"{lister} may depend on {path}"
    doubts = Doubts.load(work_dir)
    doubts.path = path
    doubts.about_configuring |= CONFIGURING in listers
    doubts.about_jobs |= has_jobs
    doubts.save(work_dir)
    if has_jobs:
        snapshot = folder.snapshot.read_bytes()
        is_restored = folder.keep_only_objects(work_dir.now())
        if not is_restored:
            return "a generator changed what configuring had made"
        write_atomically(folder.snapshot, snapshot)
    return None


def _remove_affected_outputs(
    context: BuildContext, folder: NinjaFolder, uses: list[Use], readers: dict[str, str]
) -> str | None:
    """Remove the objects whose compiles used a changed file. Return a reason if that cannot be made to suffice.

    `readers` has a changed path for each reader that may have used one.
    """
    build = context.recorded_path("build") + "/"
    objects = set()
    for reader, path in sorted(readers.items()):
        output = reader.removeprefix(build)
        if not (reader.startswith(build) and folder.is_object(output)):
            return f"{output} may depend on {path}"
        objects.add(output)
    # A generator that runs or reads what is compiled anew may not be run again, or may build on its old files.
    by_jobs = (use for use in uses if use.reader != ALWAYS_REDONE)
    by_generators = (use for use in by_jobs if not use.by_compile and not LINKER.fullmatch(use.reader))
    read_by_generators = {use.path.removeprefix(build) for use in by_generators if use.kind in (READ, UNTRACED)}
    feeds_generators = folder.with_inputs(sorted(read_by_generators & folder.rules.keys()))
    if objects & feeds_generators:
        is_restored = folder.keep_only_objects(context.work_dir.now())
        if not is_restored:
            return "a code generator changed files that CMake had written"
    for output in objects:  # ninja may not notice, since a depfile need not name all that a compile read.
        (folder.path / output).unlink(missing_ok=True)
    return None
