"""Find out whether a name that came or went in a folder matters to the programs that only listed that folder.

Nothing records which names `file(GLOB)` or a script's wildcard picks. So the programs run again, and the work folder is
kept if they make what they made before.
"""

import stat
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from rockbuild.builder.context import BuildContext
from rockbuild.builder.reads import CONFIGURING
from rockbuild.builder.systems.cmake.ninja import is_log
from rockbuild.builder.systems.cmake.reruns import written_into_source
from rockbuild.builder.work_dir import WorkDir
from rockbuild.store.files import remove_tree, walk
from rockbuild.store.records import load_record, save_record
from rockbuild.store.snapshot import entry_at


@dataclass
class Doubts:
    """What is yet to be found out in a work folder. It is saved, since the build may fail or be stopped first."""

    path: str = ""  # This is one of the source's paths that came or went.
    about_configuring: bool = False
    about_jobs: bool = False  # They are to run again, and must leave what the folder's snapshot has.

    @classmethod
    def load(cls, work_dir: WorkDir) -> "Doubts":
        return load_record(cls, _record_path(work_dir)) or cls()

    def save(self, work_dir: WorkDir) -> None:
        save_record(_record_path(work_dir), self)


def _record_path(work_dir: WorkDir) -> Path:
    return work_dir.notes / "doubts.json"


def configures_differently(context: BuildContext, command: list[str]) -> bool:
    """Configure in an empty folder, and return whether that made anything else than the first configure did.

    The build folder waits elsewhere meanwhile, since the files that CMake writes name their folder.
    """
    work_dir = context.work_dir
    waiting = work_dir.notes / "waiting-build"
    work_dir.state.resumable = False
    work_dir.save()
    work_dir.build.rename(waiting)
    work_dir.build.mkdir()
    diagnosis = context.run(command, ROCKBUILD_READER=CONFIGURING)
    is_same = not diagnosis.failed and _has_same_files(work_dir.build, waiting, work_dir.configured_paths())
    remove_tree(work_dir.build)
    waiting.rename(work_dir.build)
    work_dir.state.resumable = True
    return not is_same or bool(written_into_source(work_dir, context.inputs.source))


def _has_same_files(folder: Path, earlier: Path, paths: Collection[str]) -> bool:
    """Return whether a folder has just these paths, each as it is in the `earlier` folder. Logs do not count."""
    found = {path: status for path, status in walk(str(folder)) if not is_log(path)}
    if found.keys() != {path for path in paths if not is_log(path)}:
        return False
    try:
        files = (path for path, status in found.items() if not stat.S_ISDIR(status.st_mode))
        return all(entry_at(folder / path) == entry_at(earlier / path) for path in files)
    except OSError:  # A job has removed the file.
        return False
