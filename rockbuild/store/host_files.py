"""The state of what builds without a sandbox have used of this machine.

A subject is the path of a file that was read, of a folder that was listed with LISTED after it, or of anything that
was only looked for with LOOKED_FOR after it.
"""

import os
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from rockbuild.basics.digests import digest_file, digest_json
from rockbuild.store.file_status import is_settled, signature
from rockbuild.store.files import read_json, write_json

LISTED, LOOKED_FOR = "/*", "?"
UNKNOWN = ""  # the state of a subject that can never be seen to be the same


def host_states(subjects: Iterable[str], memory: Path) -> dict[str, str]:
    """`memory` spares the next call reading the files that have not changed."""
    known, started = read_json(memory), time.time_ns()
    learnt: dict[str, object] = {}

    def state(subject: str) -> str:
        if subject.endswith(LISTED):
            return digest_json(sorted(os.listdir(path_of(subject))))
        status = os.stat(path_of(subject))
        if subject.endswith(LOOKED_FOR) or not stat.S_ISREG(status.st_mode):
            return "present"
        recorded, digest = known.get(subject, (None, ""))
        if recorded != signature(status):
            digest = digest_file(subject)
            learnt.update({subject: [signature(status), digest]} if is_settled(status, started) else {})
        return str(digest)

    states = {}
    for subject in subjects:
        try:
            states[subject] = state(subject)
        except (OSError, ValueError):
            states[subject] = "absent"
    if learnt and os.access(memory.parent, os.W_OK):
        write_json(memory, known | learnt)
    return states


def path_of(subject: str) -> str:
    return subject.removesuffix(LOOKED_FOR).removesuffix(LISTED) or "/"
