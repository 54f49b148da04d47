"""Remember the smoke scripts that have passed, so that a build need not run one again with the same inputs.

In the sandbox, a script can see only the build root, its own files and variables, and the tree. Its key holds the first
three, and the name, kind and link target of every path of the tree. Its record holds the digests of the files it used.
"""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

from rockbuild.basics.digests import digest_json
from rockbuild.builder.finish.interface import interface_digest
from rockbuild.dist.script_inputs import recorded_inputs
from rockbuild.dist.stack import STACK_PATH
from rockbuild.store.files import empty_folder, read_json
from rockbuild.store.folders import check_out, scan
from rockbuild.store.records import as_record
from rockbuild.store.store import Store
from rockbuild.store.tree import Tree

_FACT = "passed-scripts"
_FORMAT = 1


@dataclass(frozen=True)
class PassedScript:
    """What a script used of the tree when it passed, and what it left behind."""

    files: dict[str, str]  # This has the digest of each file that it used.
    parts: dict[str, str]  # For some of those files, this has the digest of the only part that it needed.
    tree: str | None  # This is the digest of what it left for the next script. `cache gc` reads this field.


class PassedScripts:
    """The records of the scripts that have passed, as they apply to one tree. They are facts in the store."""

    def __init__(self, store: Store, folder: Path, tree: Tree) -> None:
        """Prepare to judge scripts that use the tree which has just been written to `folder`."""
        self._store = store
        self._folder = folder
        self._tree = tree
        self._layout = digest_json({path: entry.kind if entry.is_file else entry for path, entry in tree.items()})
        self._unsaved: dict[str, PassedScript] = {}

    def key(self, *inputs: object) -> str:
        """Return the key of a script. `inputs` are all that it can see beside the tree and the machine."""
        return digest_json([_FORMAT, os.uname(), self._layout, *inputs])

    def reuse(self, key: str, work: Path) -> PassedScript | None:
        """Return a script's record if its inputs are unchanged, and then put what it left into the folder `work`."""
        passed = as_record(PassedScript, self._store.get_fact(_FACT, key))
        if passed is None or not all(self._is_unchanged(passed, path) for path in passed.files):
            return None
        if passed.tree:
            if not self._store.has_tree(passed.tree):
                return None
            check_out(self._store, self._store.tree(passed.tree), empty_folder(work))
        return passed

    def _is_unchanged(self, passed: PassedScript, path: str) -> bool:
        if path not in self._tree:
            return False
        if self._tree[path].content == passed.files[path]:
            return True
        return path in passed.parts and self._part_digest(path) == passed.parts[path]

    def _part_digest(self, path: str) -> str | None:
        """Return a digest of the targets in stack.json, or of a library's interface. Any other file has none."""
        if path == STACK_PATH:
            return digest_json(read_json(self._folder / path).get("targets"))
        return interface_digest(self._folder / path)

    def add(self, key: str, reads: Path, products: Path | None) -> PassedScript | None:
        """Make the record of a script that has just passed, and return it. Return None if its inputs are not known.

        `reads` is the folder in which its uses were recorded. A script that builds for another has `products`. Only
        such a script may depend on a mere part of a file, since the other then uses the file itself.
        """
        inputs = recorded_inputs(reads, self._tree)
        if inputs is None:
            return None
        files = {path: self._tree[path].content for path in inputs.files}
        parts = {}
        tree = None
        if products:
            digests = {path: self._part_digest(path) for path in inputs.used_in_part}
            parts = {path: digest for path, digest in digests.items() if digest}
            tree = self._store.add_tree(scan(self._store, products))
        self._unsaved[key] = PassedScript(files, parts, tree)
        return self._unsaved[key]

    def save(self) -> None:
        """Store the new records. Call this only if nobody has changed the tree since it was written."""
        for key, passed in self._unsaved.items():
            self._store.put_fact(_FACT, key, asdict(passed))
