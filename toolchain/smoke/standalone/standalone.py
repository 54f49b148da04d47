"""Checks what some components have in bin/ and include/. With the argument "prepare", lists their CMake packages."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

TREE = Path(os.environ["TREE"])
STACK = json.loads((TREE / "share/rockbuild/stack.json").read_text())
NAMES = "llvm device-libs comgr hipcc rocr hip rocm-smi roctracer rocprim rocrand rocfft hipfft"
OURS = {name for name in NAMES.split() if name in STACK["components"] and not STACK["components"][name]["system"]}
CANNOT_START = re.compile(r"Can't locate|ModuleNotFoundError|ImportError|error while loading shared")


def matching(pattern):
    return [found for path, owner in STACK["files"].items() if owner in OURS and (found := re.fullmatch(pattern, path))]


def run(*command):
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")


def programs():
    for found in matching(r"bin/[^/]+"):
        if not shutil.which("perl") and re.match(rb"#!.*(perl|bash)", (TREE / found[0]).open("rb").readline(80)):
            continue  # these count on the usual tools of a host, which the sandbox lacks
        done = run("sh", "-c", '"$0" --help', TREE / found[0])
        if done.returncode in (126, 127) or done.returncode < 0 or CANNOT_START.search(done.stderr):
            yield f"{found[0]} does not start: {done.stderr.strip()}"


def headers():
    """All in one file, where some refuse to be. Only what cannot be found counts."""
    names = [found[1] for found in matching(r"include/([^/]+/[^/]+\.h(pp)?)")]
    Path("all.cpp").write_text("".join(f"#include <{name}>\n" for name in names))
    folders = [f"-I{TREE}/include/{folder}" for folder in {".", *map(os.path.dirname, names)}]
    listed = run("g++", "-D__HIP_PLATFORM_AMD__", *folders, "-M", "-MG", "all.cpp")
    needed = re.findall(r"(?:\\.|[^\s\\])+", listed.stdout)
    if needed[:2] != ["all.o:", "all.cpp"]:
        yield f"the headers cannot be read: {listed.stderr}"
    yield from (f"an installed header needs {name}, which is not in the tree" for name in needed[2:] if name[0] != "/")


def packages():
    return sorted({found[1] for found in matching(r"lib[^/]*/cmake/([^/]+)/\1(Config|-config)\.cmake")})


if STACK["bundles-libraries"]:  # otherwise the tree counts on the host's
    if sys.argv[1:] == ["prepare"]:
        Path("packages").write_text(";".join(packages()))
    else:
        sys.exit("\n".join(f"error: {fault}" for fault in [*programs(), *headers()]) or None)
