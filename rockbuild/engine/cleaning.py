"""Removing what rockbuild made, and nothing else."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from rockbuild.dist.assemble import check_ownership
from rockbuild.engine import config, unchanged
from rockbuild.engine.forecast import last_results
from rockbuild.engine.session import holding_build_folder
from rockbuild.model.errors import RockbuildError
from rockbuild.model.events import Listener
from rockbuild.model.release import load_release
from rockbuild.model.settings import Settings
from rockbuild.store.files import OWNER_MARK, is_ours, remove_tree
from rockbuild.store.store import Store


def clean_folder(settings: Settings, listener: Listener, *, forget: bool) -> list[Path]:
    """The tree, work folders and logs. With `forget`, also the settings that the folder remembers."""
    if not is_ours(settings.state_dir):
        return []
    check_ownership(settings)
    with holding_build_folder(settings, listener):
        unchanged.forget(settings)
        doomed = [settings.dist, settings.work_dir, settings.log_dir]
        removed = _remove([*doomed, *([config.config_path(settings)] if forget else [])])
        with contextlib.suppress(OSError):  # dist/ may hold the user's own files
            settings.dist.parent.rmdir()
    return removed


def clean_components(settings: Settings, names: Sequence[str], listener: Listener) -> list[Path]:
    """Their work folders and current results, so that the next build compiles them again."""
    release, store = load_release(settings.manifest), Store(settings.cache_dir)
    names = [release.component(name).name for name in names]
    if not is_ours(settings.state_dir):
        return []
    with holding_build_folder(settings, listener):
        unchanged.forget(settings)
        results = [store.result_path(latest.key) for name in names if (latest := last_results(settings, name)[0])]
        return _remove([*(folder for name in names for folder in settings.work_folders(name)), *results])


def clean_cache(settings: Settings) -> list[Path]:
    store = Store(settings.cache_dir)
    if not is_ours(store.root):
        return []
    with store.alone() as granted:
        if not granted:
            raise RockbuildError("busy", f"a build is using {settings.cache_dir}", hint="wait for it, or stop it")
        return _remove([store.root])


def _remove(paths: Sequence[Path]) -> list[Path]:
    present = [path for path in paths if path.exists()]
    for path in present:
        if path.is_dir() and is_ours(path):
            # The mark goes last, or an interruption would leave a folder that looks like someone else's.
            for inner in sorted(path.iterdir(), key=lambda each: each.name == OWNER_MARK):
                remove_tree(inner)
        remove_tree(path)
    return present
