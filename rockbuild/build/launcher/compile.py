"""One compile: split if it is HIP and understood, otherwise passed on."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile

from . import depfiles
from .commands import Piece, Split, can_split, is_hip_compile, parse_jobs, recognise, value_of
from .pieces import Failed, PieceMaker, run

_FATBIN_SECTION = ".hip_fatbin"


def main(words: list[str]) -> int:
    if not is_hip_compile(words):
        words = [*json.loads(os.environ.get("ROCKBUILD_CCACHE", "[]")), *words]
    else:
        words = _with_stable_cuid(words)
        if can_split(words):
            scratch = tempfile.mkdtemp(prefix="hip-")
            try:
                if split := _plan(words, scratch):
                    _compile(split, scratch)
                    return 0
            except Failed as failure:
                return failure.code
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    return os.execvp(words[0], words)


def _with_stable_cuid(words: list[str]) -> list[str]:
    """clang would derive this ID from the whole command, so that every piece would change with the target list."""
    output = value_of(words, "-o")
    if output is None or any(word.startswith(("-cuid=", "-fuse-cuid=")) for word in words):
        return words
    identity = f"{os.environ.get('ROCKBUILD_COMPONENT', '')}\0{os.path.relpath(output)}"
    return [*words, "-cuid=" + hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]]


def _plan(words: list[str], scratch: str) -> Split | None:
    answer = subprocess.run([*words, "-###"], capture_output=True, env={**os.environ, "TMPDIR": scratch}, check=False)
    text = os.fsdecode(answer.stderr)
    split = recognise(parse_jobs(text)) if answer.returncode == 0 else None
    if split is None or not os.access(_objcopy(split), os.X_OK):
        return None
    for line in text.splitlines():
        if ": warning: " in line and not line.startswith(' "'):  # the driver's own
            os.write(2, os.fsencode(line + "\n"))
    return split


def _objcopy(split: Split) -> str:
    return os.path.join(os.path.dirname(split.bundler[0]), "llvm-objcopy")


def _compile(split: Split, scratch: str) -> None:
    maker = PieceMaker(scratch)
    device_files = [path for piece in split.devices for path in maker.make(piece)]
    os.write(2, run(split.bundler))

    # The host's code refers to the bundle by its start alone. So it is compiled around a stand-in, which makes it the
    # same for every target list, and the real bundle then replaces the stand-in.
    job = split.host.jobs[0]
    stand_in, hollow = f"{scratch}/stand-in", f"{scratch}/host.o"
    with open(stand_in, "wb") as stream:
        stream.write(b"rockbuild stand-in")
    replaced = {"-fcuda-include-gpubinary": stand_in, "-o": hollow}
    hollow_job = [replaced.get(before, word) for before, word in zip(["", *job], job, strict=False)]
    host_files = maker.make(Piece("host", [hollow_job], hollow))
    if _has_bundle_section(hollow):
        run([_objcopy(split), f"--update-section={_FATBIN_SECTION}={split.bundle}", hollow, split.host.output])
    else:  # a file without kernels or device variables embeds nothing
        shutil.copyfile(hollow, split.host.output)

    if depfile := value_of(job, "-dependency-file"):
        # Unlike clang's own, this one also lists the headers that only device code includes.
        targets = [job[at + 1] for at, word in enumerate(job) if word == "-MT"]
        with open(depfile, "wb") as stream:
            stream.write(os.fsencode(depfiles.render(targets, list(dict.fromkeys(host_files + device_files)))))


def _has_bundle_section(path: str) -> bool:
    with open(path, "rb") as stream:
        data = stream.read()

    def number(at: int, size: int) -> int:
        return int.from_bytes(data[at : at + size], "little")

    # ELF64: past 65,279 sections, the count and the name table's index move into the first section header.
    table, entry_size = number(0x28, 8), number(0x3A, 2)
    count = number(0x3C, 2) or number(table + 0x20, 8)
    names_index = number(0x3E, 2) if number(0x3E, 2) != 0xFFFF else number(table + 0x28, 4)
    names = number(table + names_index * entry_size + 0x18, 8)
    wanted = _FATBIN_SECTION.encode() + b"\0"
    return any(data.startswith(wanted, names + number(table + index * entry_size, 4)) for index in range(count))
