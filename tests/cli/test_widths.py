"""What rockbuild prints fits the terminal, loses nothing, and can still be copied and searched."""

import re

import pytest

from rockbuild.ui.layout import wrap

DEFAULT = ("--manifest", "rocm-6.4-llvm22")
CURRENT = ("--manifest", "rocm-10.1")


def words(text):
    """Return the words of a text. Sizes are left out, since free disk space changes between two runs."""
    return set(re.findall(r"[^\s,]+", re.sub(r"[\d.]+\s+[KMGT]iB", "", text)))


@pytest.mark.parametrize(
    "command",
    [
        ("list", *DEFAULT),
        ("list", *DEFAULT, "rocblas", "hip"),
        ("list", *CURRENT),
        ("plan", *CURRENT, "--profile", "full", "--targets", "gfx942,gfx110X-all,gfx120X-all"),
        ("targets",),
    ],
    ids=" ".join,
)
def test_the_tables_of_real_releases_fit(stack, command):
    piped = stack.run(*command)
    narrow = stack.run(*command, env={"COLUMNS": "80"})
    assert max(map(len, piped.out.splitlines())) <= 100
    too_wide = [line for line in (narrow.out + narrow.err).splitlines() if len(line) > 80]
    assert [line for line in too_wide if str(stack.root) not in line] == []  # A path is never broken.
    assert words(narrow.out) == words(piped.out) and words(narrow.err) == words(piped.err)


def test_grep_finds_the_row_of_a_product(stack):
    assert re.search(r"^gfx1151 .*Ryzen AI Max\+ PRO 495", stack.run("targets").out, re.MULTILINE)


@pytest.mark.parametrize(
    "whole",
    [
        "`rockbuild shell hip --build-dir b`",
        "/home/me/my ROCm builds/dist/rocm",
        '"RX 7900 XTX"',
        "--host --set rocsolver.OPTIMAL=ON --targets gfx942",
        "--set one.build.flags='-O2 -Wall -w'",
        "type: sudo apt install cmake ninja-build",
    ],
)
def test_what_may_be_copied_is_never_broken(whole):
    for width in range(10, 60):
        lines = wrap([f"hint: some words come first, {whole}; some more come after it"], width)
        assert len(lines) > 1 and any(whole.removeprefix("type: ") in line for line in lines)
