"""Trees with a stack.json, made without building anything."""

import json

from rockbuild.dist.stack import STACK_PATH

COMPONENT = {
    "output": "0" * 64, "targets": [], "depends": [], "system": None, "check": {},
    "develop": None, "out-of-date": False, "borrowed": False,
}  # fmt: skip


def description(tree, **fields):
    """A path belongs to the component that its top folder names. `fields` replace those of the stack."""
    return {
        "format": 1,
        "version": "1.0",
        "targets": [],
        "epoch": 0,
        "prefix": None,
        "libdir": "lib",
        "bundles-libraries": True,
        "components": {path.split("/")[0]: COMPONENT for path in tree},
        "files": {path: path.split("/")[0] for path in tree},
        "sha256": {path: entry.content for path, entry in tree.items() if entry.is_file},
        "executables": [path for path, entry in tree.items() if entry.kind == "executable"],
        "links": {path: entry.content for path, entry in tree.items() if entry.kind == "link"},
    } | fields


def described(store, tree, **fields):
    return tree | {STACK_PATH: store.add_bytes(json.dumps(description(tree, **fields)).encode())}
