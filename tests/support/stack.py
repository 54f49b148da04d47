"""Small stacks of real CMake projects, for testing the engine."""

import copy
import difflib
import hashlib
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import tomlkit

from support.cli import Started

HEAD = "cmake_minimum_required(VERSION 3.20)\n"
INSTALL_TEXT = "install(FILES data.txt DESTINATION share/{name})\n"

# Writes a clang offload bundle that names the targets given to it.
BUNDLER = """
import struct, sys
names = [b"host-x86_64-unknown-linux-gnu-"] + [b"hipv4-amdgcn-amd-amdhsa--" + t.encode() for t in sys.argv[2:]]
start = 32 + sum(24 + len(name) for name in names)
table = b"".join(struct.pack("<QQQ", start, 4 * bool(n), len(name)) + name for n, name in enumerate(names))
open(sys.argv[1], "wb").write(b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + table + b"code")
"""


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def script(path, text):
    write(path, f"#!/bin/sh\n{text}\n").chmod(0o755)
    return path


def git(folder, *arguments):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    settings = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "protocol.file.allow=always"]
    command = ["git", *settings, *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit(folder, message="change"):
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message)
    return git(folder, "rev-parse", "HEAD")


def tarball(folder):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.add(folder, "top")
    return buffer.getvalue()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def diff(path, old, new):
    return "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{path}", f"b/{path}"))


def snapshot(folder):
    """Each path below the folder, with its mode and its content or target."""
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else sha256(path.read_bytes()) if path.is_file() else None,
        )
        for path in sorted(folder.rglob("*"))
    }


class Stack:
    def __init__(self, root: Path):
        self.root = root
        self.manifest = root / "manifests" / "toy.toml"
        self.document = {"format": 1, "version": "1.0", "components": {}}
        self.dist = root / "build" / "dist" / "rocm"
        self.cache = root / "cache"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "home"),
            "ROCKBUILD_MANIFEST": str(self.manifest),
            "ROCKBUILD_CACHE_DIR": str(self.cache),
            "ROCKBUILD_HOST": "1",
            "ROCKBUILD_COMPILER_CACHE": "0",
            "ROCKBUILD_SNAPSHOT_URL": "",  # so nothing is downloaded but what a test serves itself
        }
        self.save()

    def save(self):
        write(self.manifest, tomlkit.dumps(self.document))

    def another(self, name):
        """The same stack on another machine: with a folder and a cache of its own."""
        other = copy.copy(self)
        other.root = self.root / name
        other.root.mkdir()
        other.dist, other.cache = other.root / "build/dist/rocm", other.root / "cache"
        other.environment = self.environment | {"ROCKBUILD_CACHE_DIR": str(other.cache)}
        return other

    def source(self, name):
        return self.root / "src" / name

    def add(self, name, cmake=None, *, languages="NONE", files=None, pin=None, **recipe):
        """A component that by default installs its data.txt. `recipe` holds the keys of its recipe."""
        body = INSTALL_TEXT.format(name=name) if cmake is None else cmake
        sources = {"CMakeLists.txt": f"{HEAD}project({name} {languages})\n{body}", "data.txt": f"{name}\n"}
        for path, content in (sources | (files or {})).items():
            write(self.source(name) / path, content)
        write(self.root / "components" / f"{name}.toml", tomlkit.dumps({"summary": name, **recipe}))
        self.document["components"][name] = {"source": {"path": f"../src/{name}"}}
        self.pin(name, **(pin or {}))

    def add_user(self, name, needed, **recipe):
        """A component whose output holds its own data.txt and that of `needed`."""
        cmake = f"""
            file(READ "${{PREFIX}}/share/{needed}/data.txt" theirs)
            file(READ data.txt ours)
            file(WRITE "${{CMAKE_BINARY_DIR}}/data.txt" "${{theirs}}${{ours}}${{EXTRA}}")
            set_property(DIRECTORY PROPERTY CMAKE_CONFIGURE_DEPENDS data.txt)
            install(FILES "${{CMAKE_BINARY_DIR}}/data.txt" DESTINATION share/{name})
        """
        recipe = recipe or {"depends": [needed]}
        self.add(name, cmake, build={"options": {"PREFIX": "{prefix}"}}, **recipe)

    def add_gpu(self, name, targets="${GPU_TARGETS}", gpu=None, **recipe):
        cmake = f"""
            execute_process(COMMAND python3 "${{CMAKE_SOURCE_DIR}}/bundle.py" {name}.co {targets}
                            WORKING_DIRECTORY "${{CMAKE_BINARY_DIR}}")
            install(FILES "${{CMAKE_BINARY_DIR}}/{name}.co" DESTINATION lib)
        """
        gpu = {"variable": "GPU_TARGETS", **(gpu or {})}
        self.add(name, cmake, files={"bundle.py": BUNDLER}, gpu=gpu, check={"device-code": f"lib/{name}.co"}, **recipe)

    def add_script(self, name, script, jobs=1, **recipe):
        """A component whose build runs a Python script as each of `jobs` independent jobs."""
        cmake = INSTALL_TEXT.format(name=name)
        for job in range(jobs):
            cmake += f"""
                add_custom_command(OUTPUT job{job} COMMAND python3 "${{CMAKE_SOURCE_DIR}}/job.py" {name} {job}
                                   COMMAND touch job{job} DEPENDS job.py)
                add_custom_target(target{job} ALL DEPENDS job{job})
            """
        self.add(name, cmake, files={"job.py": script}, **recipe)

    def add_library(self, name, value="1", needed=None, folder="lib", **recipe):
        """A shared library whose function returns `value`, and a program that prints it."""
        link = f"""
            find_library(NEEDED {needed} PATH_SUFFIXES lib/deep/er REQUIRED)
            target_link_libraries({name} PRIVATE "${{NEEDED}}")
        """
        cmake = f"""
            add_library({name} SHARED library.c)
            add_executable({name}-tool main.c)
            target_link_libraries({name}-tool {name})
            {link if needed else ""}
            install(TARGETS {name} {name}-tool LIBRARY DESTINATION {folder})
        """
        files = {
            "library.c": f"int {needed or name}(void);\nint {name}(void) {{ return {value}; }}\n",
            "main.c": f'#include <stdio.h>\nint {name}(void);\nint main(void) {{ printf("%d", {name}()); }}\n',
        }
        self.add(name, cmake, languages="C", files=files, depends=[needed] if needed else [], **recipe)

    def add_program(self, name, text="VALUE", cmake="", files=None, head="", **recipe):
        """A C program that prints the string `text`. `cmake` follows its add_executable."""
        main = f'{head}\nint printf(const char *, ...);\nint main(void) {{ printf("%s", {text}); }}\n'
        cmake = f"add_executable({name}-tool main.c)\ninstall(TARGETS {name}-tool)\n{cmake}\n"
        self.add(name, cmake, languages="C", files={"main.c": main, **(files or {})}, **recipe)

    def cache_counts(self, name):
        run = json.loads((self.root / "build/.rockbuild/last-run.json").read_text())
        return next(each["usage"]["cache"] for each in run["components"] if each["name"] == name)

    def set_aside(self):
        folder = self.root / "build/set-aside"
        return {
            "/".join(path.parts[len(folder.parts) + 1 :]): path.read_text()
            for path in folder.rglob("*")
            if path.is_file()
        }

    def pin(self, name, **keys):
        self.document["components"][name].update(keys)
        self.save()

    def patch(self, name, *contents):
        names = [f"{name}/{number:04}-change.patch" for number in range(1, len(contents) + 1)]
        for path, content in zip(names, contents, strict=True):
            write(self.root / "patches" / path, content)
        self.pin(name, patches=names)

    def start(self, *arguments, env=None, cwd=None, umask=0o022):
        environment = {name: value for name, value in (self.environment | (env or {})).items() if value is not None}
        return Started(arguments, cwd or self.root, environment, umask)

    def run(self, *arguments, code=0, seconds=120, **options):
        return self.start(*arguments, **options).wait(seconds).expect(code)

    def build(self, *arguments, **options):
        return self.run("build", "--json", *arguments, **options)

    def plan(self, *arguments, **options):
        return self.run("plan", "--json", *arguments, **options)

    def text(self, name):
        return (self.dist / "share" / name / "data.txt").read_text()

    def tool(self, name, tree=None):
        command = [(tree or self.dist) / "bin" / f"{name}-tool"]
        return subprocess.run(command, env={}, check=True, capture_output=True, text=True).stdout
