"""This module applies patches to a tree. The given tree never changes, so they apply all or not at all."""

import codecs
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from rockbuild.basics.errors import RockbuildError
from rockbuild.model.release import DataFile
from rockbuild.model.tomlfile import display_path
from rockbuild.sources.git import Git, GitFailed
from rockbuild.store.folders import check_out, scan
from rockbuild.store.run import Run
from rockbuild.store.tree import Tree, normalised

_PLAIN_PATH = re.compile(r"[ !#-\[\]-~]*")  # git writes any other path in quotes, with escapes.
_HUNK = re.compile(rb"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_NEXT_MESSAGE = re.compile(rb"From \S|(From|Subject): |commit [0-9a-f]{7}")
_FILE_HEADER = re.compile(rb"--- .*\n\+\+\+ .*\n@@ -")
_SIGNATURE = re.compile(rb"-- ?\n(?!diff )[^-+ @\\\n]")


class PatchedSource(NamedTuple):
    """A source tree with its patches applied."""

    tree: Tree
    last_patch: dict[str, int]  # For each path that a patch changed, this is the number of the last such patch, from 1.


def apply_patches(run: Run, tree: Tree, patches: Sequence[DataFile]) -> PatchedSource:
    """Apply the patches in order with `git apply`, and store the files that they change."""
    if not patches:
        return PatchedSource(tree, {})
    all_variants = [_variants(patch.content) for patch in patches]
    for patch, variants in zip(patches, all_variants, strict=True):
        _refuse_change_outside_hunks(patch, variants[0])
    text = b"".join(variants[0] for variants in all_variants)
    # Only files that a patch may name go to disk, which for LLVM is a handful out of 150,000.
    touched = {path: entry for path, entry in tree.items() if _may_name(text, path)}
    with run.store.scratch() as scratch:
        folder = scratch / "source"
        check_out(run.store, touched, folder)
        git = Git(folder, run.supervisor)
        patched = touched
        last_patch: dict[str, int] = {}
        for number, (patch, variants) in enumerate(zip(patches, all_variants, strict=True), 1):
            _apply(git, patch, variants)
            before = patched
            patched = scan(run.store, folder)
            last_patch |= {path: number for path, entry in patched.items() if entry != before.get(path)}
    untouched = {path: entry for path, entry in tree.items() if path not in touched}
    return PatchedSource(normalised(untouched | patched, "the patched source"), last_patch)


def _may_name(patch_text: bytes, path: str) -> bool:
    return os.fsencode(path) in patch_text or not _PLAIN_PATH.fullmatch(path)


def _variants(content: bytes) -> list[bytes]:
    """Return the forms of a patch that are worth trying, the likeliest first.

    An editor may have changed its encoding or its line ends. If all its lines end in CRLF, it is first tried with LF.
    """
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", errors="replace").encode()
    content = content.removeprefix(codecs.BOM_UTF8)
    saved_as_crlf = re.search(rb"(?m)^@@ [^\n]*\r\n", content) and content.count(b"\n") == content.count(b"\r\n")
    if not content.endswith(b"\n"):
        content += b"\r\n" if saved_as_crlf else b"\n"
    return [content.replace(b"\r\n", b"\n"), content] if saved_as_crlf else [content]


def _refuse_change_outside_hunks(patch: DataFile, text: bytes) -> None:
    if number := _first_change_outside_hunks(text):
        raise RockbuildError(
            "patch",
            f"patch {patch.name} has changed lines outside any hunk, which would be lost",
            where=f"{display_path(patch.path)}:{number}",
            hint="correct the counts in the @@ line above it, or make the patch again with `git diff`",
            details=[text.split(b"\n")[number - 1].decode(errors="replace").rstrip()],
        )


def _first_change_outside_hunks(patch: bytes) -> int | None:
    """Return the number of the first + or - line that is in no hunk, which git would drop as commentary.

    Lines of a commit message do not count.
    """
    lines = [line.removesuffix(b"\r") for line in patch.split(b"\n")]
    in_diff = False
    index = 0
    while index < len(lines):
        line = lines[index]
        three_lines = b"\n".join(lines[index : index + 3])
        hunk = _HUNK.match(line)
        index += 1
        if line.startswith(b"diff --git "):
            in_diff = True
        elif _FILE_HEADER.match(three_lines):
            in_diff = True
            index += 1  # This skips the +++ line.
        elif _NEXT_MESSAGE.match(line):
            in_diff = False
        elif in_diff and hunk:
            index = _end_of_hunk(lines, index, old_count=int(hunk[1] or 1), new_count=int(hunk[2] or 1))
        elif in_diff and line.startswith((b"+", b"-")) and not _SIGNATURE.match(three_lines):
            return index
    return None


def _end_of_hunk(lines: list[bytes], index: int, old_count: int, new_count: int) -> int:
    """Return the index of the line after the hunk whose body starts at `index`.

    If the counts never add up, this is the end of the patch, and git refuses the patch itself.
    """
    while (old_count or new_count) and index < len(lines):
        marker = lines[index][:1]
        if marker in (b"", b" ", b"-"):
            old_count -= 1
        if marker in (b"", b" ", b"+"):
            new_count -= 1
        index += 1
    return index


def _apply(git: Git, patch: DataFile, variants: list[bytes]) -> None:
    """Apply the first variant of a patch that applies. If none does, report why the first did not."""
    failures = []
    for variant in variants:
        try:
            git("apply", "--whitespace=nowarn", "-", stdin=variant)
            return
        except GitFailed as error:
            failures.append(str(error))
    raise _patch_error(patch, variants[0].decode(errors="replace"), failures[0])


def _patch_error(patch: DataFile, text: str, git_output: str) -> RockbuildError:
    """Return the error for a patch that does not apply. It points at the failed hunk if git's output names one."""
    where = display_path(patch.path)
    details = [line.removeprefix("error: ") for line in git_output.splitlines()]
    message = f"patch {patch.name} does not apply"
    if failed := re.search(r"patch failed: (.+):(\d+)", git_output):
        file, source_line = failed.groups()
        lines = text.split("\n")
        if hunk := _find_hunk(lines, file, source_line):
            number, index = hunk
            where += f":{index + 1}"
            message += f": hunk #{number} of {file} does not match at line {source_line}"
            details = [lines[index], *details]
    hint = "refresh it against the pinned source (paths start with a/ and b/), or drop it if upstream has the change"
    return RockbuildError("patch", message, where=where, hint=hint, details=details)


def _find_hunk(lines: list[str], file: str, source_line: str) -> tuple[int, int] | None:
    """Find the hunk that starts at a line of a file. Return its number, from 1, and the index of its @@ line."""
    start = next((index for index, line in enumerate(lines) if line.startswith("--- ") and file in line), 0)
    headers = [index for index in range(start, len(lines)) if lines[index].startswith("@@ -")]
    for number, index in enumerate(headers, 1):
        if re.match(rf"@@ -{source_line}\b", lines[index]):
            return number, index
    return None
