"""The digests of this machine's files that builds without a sandbox have read."""

import os
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from rockbuild.model.digests import digest_file
from rockbuild.store.file_status import is_settled, signature
from rockbuild.store.files import read_json, write_json


def host_digests(paths: Iterable[str], memory: Path) -> dict[str, str]:
    """Of those that are files and can be read. `memory` spares the next call the unchanged ones."""
    known, started = read_json(memory), time.time_ns()
    digests = {}
    learnt: dict[str, object] = {}
    for path in paths:
        try:
            status = os.stat(path)
            recorded, digest = known.get(path, (None, ""))
            if recorded == signature(status):
                digests[path] = digest
            elif stat.S_ISREG(status.st_mode):
                digests[path] = digest_file(path)
                learnt |= {path: [signature(status), digests[path]]} if is_settled(status, started) else {}
        except OSError:
            continue
    if learnt and os.access(memory.parent, os.W_OK):
        write_json(memory, known | learnt)
    return digests
