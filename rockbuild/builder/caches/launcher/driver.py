"""Asking a compiler's driver which jobs it would run, or taking its earlier answer from the cache.

Starting clang takes longer than all the rest of a cache hit. So its answer is cached by the same rule as an object.
"""

import os

from . import entries
from .digests import digest, program_digest
from .entries import CacheManifest
from .lookups import LookupRecorder
from .sub_compiles import folder_and_variables

_FORMAT = "driver 1"
_BOOT_ID = "/proc/sys/kernel/random/boot_id"


def ask_for_jobs(words: list[str], scratch: str, cache: str) -> str | None:
    """Return what a command prints with `-###`, or None if it fails. `cache` is the cache folder, or is empty."""
    folder = _cache_folder(words, cache) if cache else None
    if folder is None:
        return _ask(words, os.environ | {"TMPDIR": scratch})
    if restored := entries.restore(folder, os.devnull):
        return restored[1].diagnostics
    recorder = LookupRecorder(f"{scratch}/driver.lookups", [scratch])
    with recorder.environment() as variables:
        text = _ask(words, variables | {"TMPDIR": scratch})
    if text is not None and scratch not in text:  # The driver makes the temporary files that its answer names.
        input_digests = recorder.driver_input_digests()
        if input_digests is not None and _cache_folder(words, cache) == folder:
            entries.save(folder, os.devnull, CacheManifest(input_digests, [], text))
    return text


def _ask(words: list[str], variables: dict[str, str]) -> str | None:
    import subprocess

    answer = subprocess.run([*words, "-###"], capture_output=True, env=variables, check=False)
    return None if answer.returncode else os.fsdecode(answer.stderr)


def _cache_folder(words: list[str], cache: str) -> str | None:
    """Return the folder of a command's cached answers, or None if they are not cached.

    A driver may ask the processor, as for -march=native. So an answer holds only on one machine, until it restarts.
    """
    program = program_digest(words[0])
    if program is None or not os.access(_BOOT_ID, os.R_OK):
        return None
    with open(_BOOT_ID) as stream:
        key = digest([_FORMAT, stream.read(), program, folder_and_variables(), words])
    return f"{cache}/{key[:2]}/{key[2:]}"
