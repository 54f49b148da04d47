"""Remove what rockbuild made, and nothing else, for `clean`."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder import installs
from rockbuild.builder.failed_logs import failure_marks
from rockbuild.builder.systems import work_dir_at
from rockbuild.config.saved_settings import saved_settings_path
from rockbuild.dist.assemble import TreeRecord, check_ownership, users_files
from rockbuild.engine import stamp
from rockbuild.engine.cache_status import last_results
from rockbuild.engine.session import holding_build_folder
from rockbuild.model.events import Listener, Notice
from rockbuild.model.release import load_release
from rockbuild.model.settings import Settings
from rockbuild.planner.action import compile_key
from rockbuild.store.backup import Backup
from rockbuild.store.files import OWNER_MARK, is_ours, remove_tree
from rockbuild.store.store import Store


def clean_folder(settings: Settings, listener: Listener, *, forget: bool) -> list[Path]:
    """Remove the tree, the work folders and the logs, and return their paths.

    With `forget`, also remove the saved settings. The user's own files in the tree are moved to a backup.
    """
    folders = settings.folders
    if not is_ours(folders.state):
        return []
    check_ownership(folders)
    with holding_build_folder(settings, listener):
        stamp.forget(settings)
        saved_settings = [saved_settings_path(settings)] if forget else []
        removed = [path for path in (settings.dist, folders.work, folders.logs, *saved_settings) if path.exists()]
        foreign = users_files(settings.dist, TreeRecord.load(folders))
        Backup(settings.build_dir, listener).clear(settings.dist, foreign)
        logs = _our_logs(settings)  # They are known by their work folders, so they are listed first.
        _remove_work_dirs(settings, list(folders.work.iterdir()), listener)
        for path in [*logs, *failure_marks(folders.logs), *saved_settings]:
            path.unlink(missing_ok=True)
        (folders.work / OWNER_MARK).touch()  # This invalidates the results that `develop` made in the folder.
        _remove_if_empty(folders.work, listener)
        _remove_if_empty(folders.logs, listener)
        with contextlib.suppress(OSError):  # dist/ may hold the user's own files.
            settings.dist.parent.rmdir()
    return removed


def _remove_if_empty(folder: Path, listener: Listener) -> None:
    """Remove a folder that holds only our mark, or else say what is left in it. A link to a folder stays."""
    foreign = sorted(path.name for path in folder.iterdir() if path.name != OWNER_MARK)
    if foreign:
        listener(Notice(f"these files stay in {folder}, since rockbuild did not write them: {', '.join(foreign)}"))
    elif not folder.is_symlink():
        remove_tree(folder)


def clean_components(settings: Settings, spellings: Sequence[str], listener: Listener) -> list[Path]:
    """Remove the components' work folders and current results, so that the next build compiles them again.

    Return the paths that were removed.
    """
    release = load_release(settings.manifest)
    store = Store(settings.cache_dir)
    names = [release.component(spelling).name for spelling in spellings]
    folders = settings.folders
    if not is_ours(folders.state):
        return []
    _refuse_borrowed(settings, names)
    with holding_build_folder(settings, listener):
        stamp.forget(settings)
        records = []
        work_dirs = []
        for name in names:
            latest, _ = last_results(folders, name)
            if latest:
                records.append(store.result_path(latest.key))
                records.append(store.fact_path(installs.KIND, compile_key(latest.document)))
            work_dirs += [folders.work_of(name), folders.test_work_of(name)]
        removed = [path for path in (*work_dirs, *records) if path.exists()]
        _remove_work_dirs(settings, work_dirs, listener)
        for path in records:
            path.unlink(missing_ok=True)
    return removed


def _refuse_borrowed(settings: Settings, names: Sequence[str]) -> None:
    """Refuse to clean a component that comes from the tree of --against."""
    built_here = TreeRecord.load(settings.folders).components
    if not (settings.against and built_here):
        return
    for name in names:
        if name not in built_here:
            message = f"{name} is not built here, but taken from --against {settings.against}"
            hint = Hint(Subcommand(f"build {name}"), " builds it here; --no-against builds everything here")
            raise UsageError("usage", message, hint=hint)


def _our_logs(settings: Settings) -> list[Path]:
    """Return the logs that are named after a component or a check. Any other is the user's."""
    folders = settings.folders
    components = {path.stem for path in folders.state.glob("components/*.json")} | set(os.listdir(folders.work))
    with contextlib.suppress(UsageError):  # A broken manifest must not stop the cleaning.
        components |= load_release(settings.manifest).components.keys()
    logs = []
    for log in folders.logs.glob("*.log"):
        component = re.sub(r"\.(shell|test|rehearsal)$", "", log.stem)
        if component in components or log.stem.startswith(("smoke-", "gpu-")):
            logs.append(log)
    return logs


def _remove_work_dirs(settings: Settings, paths: Sequence[Path], listener: Listener) -> None:
    for path in filter(Path.is_dir, paths):
        work_dir_at(Store(settings.cache_dir), Backup(settings.build_dir, listener), path).remove()


def clean_cache(settings: Settings) -> list[Path]:
    """Remove the whole local cache unless a build is using it, and return the paths that were removed."""
    store = Store(settings.cache_dir)
    if not is_ours(store.root):
        return []
    with store.try_exclusive() as granted:
        if not granted:
            raise RockbuildError("busy", f"a build is using {settings.cache_dir}", hint="wait for it, or stop it")
        # The mark goes last, or an interruption would leave a folder that looks like someone else's.
        for path in sorted(store.root.iterdir(), key=lambda each: each.name == OWNER_MARK):
            remove_tree(path)
        if not store.root.is_symlink():
            store.root.rmdir()
    return [store.root]
