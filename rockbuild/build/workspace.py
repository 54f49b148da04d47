"""A step's folder under build/work, and what of it an earlier run may pass on."""

from dataclasses import asdict, dataclass
from pathlib import Path

from rockbuild.model.digests import digest_bytes, digest_file, digest_json
from rockbuild.plan.keys import Document
from rockbuild.plan.steps import Step
from rockbuild.store import folders
from rockbuild.store.files import empty_folder, read_json, remove_tree, write_atomically, write_json
from rockbuild.store.store import Store
from rockbuild.store.tree import Tree, decode, encode

WORKSPACE_FORMAT = 1
_LISTING = "source.json"


@dataclass
class _State:
    format: int = WORKSPACE_FORMAT
    configuration: str = ""  # what the build folder was made for
    source: str = ""  # the tree in source/, or empty while that is being changed
    configured: str = ""  # the digest of the configure command that succeeded
    ccache: dict[str, str] | None = None
    visited: str = ""  # set while `shell` may have changed things, to the digest that CMakeCache.txt had before


class Workspace:
    def __init__(self, store: Store, step: Step, folder: Path) -> None:
        self._store = store
        self._step = step
        self.folder = folder
        self.source, self.build, self.install, self.prefix = (
            folder / n for n in ("source", "build", "install", "rocm")
        )
        try:
            self.state = _State(**read_json(folder / "state.json"))
        except TypeError:
            self.state = _State()

    def save(self) -> None:
        write_json(self.folder / "state.json", asdict(self.state))

    def prepare(self, document: Document, source: Tree, mounted: Tree, *, keep_unconfigured: bool = False) -> bool:
        """Lay out the source and the dependencies. Returns whether an earlier build folder was kept."""
        # A developer's edits are ninja's to notice. Any other difference starts from nothing.
        decisive = document | {"source": None} if self._step.checkout else document
        configuration = digest_json([decisive, str(self.folder)])
        before = self._recorded_source() if self.state.source else None
        kept = (
            (self.state.format, self.state.configuration) == (WORKSPACE_FORMAT, configuration)
            and (bool(self.state.configured) or keep_unconfigured)
            and self.source.is_dir()
            and (keep_unconfigured or (self.build / "build.ninja").exists())
        )
        if kept and before is not None and not keep_unconfigured:
            before = self._trusted(before)
        if not kept or before is None:
            self.state = _State(configuration=configuration)
            self.save()
            empty_folder(self.build)
            folders.check_out(self._store, source, empty_folder(self.source))
        elif before != source:
            if before.keys() != source.keys():
                # A new file may match a glob or hide a header, and ninja knows of neither.
                self.state.configured, self.state.ccache = "reconfigure", None
                self._touch_hidden(before, source)
            self.state.source = ""
            self.save()
            folders.update(self._store, before, source, self.source)
        listing = encode(source)
        write_atomically(self.folder / _LISTING, listing)
        self.state.source = digest_bytes(listing)
        self.save()
        if not folders.matches(self._store, mounted, self.prefix):
            folders.check_out(self._store, mounted, empty_folder(self.prefix), link=True)
        self.build.mkdir(exist_ok=True)
        empty_folder(self.install)
        return kept and before is not None

    def _recorded_source(self) -> Tree | None:
        """The listing is kept here, since collecting the cache would remove it. Older folders have it only there."""
        path = self.folder / _LISTING
        if path.exists() and digest_bytes(listing := path.read_bytes()) == self.state.source:
            return decode(listing)
        return self._store.listing(self.state.source)

    def _trusted(self, recorded: Tree) -> Tree | None:
        """What source/ holds now, or None if someone's edits here could end up in a result that its key belies."""
        visited, self.state.visited = self.state.visited, ""
        if not self._step.checkout:
            untouched = not visited and folders.scan(self._store, self.source, keep=False) == recorded
            return recorded if untouched else None
        if not visited:
            return recorded
        return folders.scan(self._store, self.source, keep=False) if visited == self._cache_digest() else None

    def _cache_digest(self) -> str:
        cache = self.build / "CMakeCache.txt"
        return digest_file(cache) if cache.exists() else "none"

    def note_visit(self) -> None:
        self.state.visited = self.state.visited or self._cache_digest()
        self.save()

    def _touch_hidden(self, before: Tree, after: Tree) -> None:
        added = {Path(path).name for path in after.keys() - before.keys()}
        for path, entry in before.items():
            if entry.is_file and Path(path).name in added:
                (self.source / path).touch()

    def discard(self) -> None:
        (self.folder / "state.json").unlink(missing_ok=True)
        remove_tree(self.folder)
