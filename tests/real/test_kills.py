"""A real build that is killed again and again. It compiles the core profile anew, so it runs only on request."""

import os
import random
import re
import signal
import subprocess
import time

import pytest
from support.stack import snapshot

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif("ROCKBUILD_TEST_KILLS" not in os.environ, reason="set ROCKBUILD_TEST_KILLS to run it"),
]

COMPILED = ("device-libs", "comgr", "hipcc", "rocr", "hip")


def share_done(log):
    counts = re.findall(rb"^\[(\d+)/(\d+)\] ", log.read_bytes(), re.MULTILINE) if log.exists() else []
    return int(counts[-1][0]) / int(counts[-1][1]) if counts else 0


def test_a_kill_in_each_component_of_core_ends_in_the_clean_tree(core, tmp_path):
    settings = ["--profile", "core", "--targets", "gfx942,gfx1100"]
    core.run("build", *settings, "--build-dir", tmp_path / "clean")
    command = [core.folder / "venv/bin/rockbuild", *settings, "--cache-dir", tmp_path / "cache"]
    chance = random.Random(0)
    moments = {name: chance.uniform(0.05, 0.9) for name in COMPILED}
    logs = tmp_path / "build/logs"
    while moments:
        with subprocess.Popen(command, cwd=tmp_path) as running:
            while not (due := [name for name, share in moments.items() if share_done(logs / f"{name}.log") >= share]):
                assert running.poll() is None
                time.sleep(0.2)
            running.kill()
        assert running.returncode == -signal.SIGKILL
        for name in due:
            print(f"killed {name} past {moments.pop(name):.0%} of its jobs")
    subprocess.run(command, cwd=tmp_path, check=True)
    assert snapshot(tmp_path / "build/dist/rocm") == snapshot(tmp_path / "clean/dist/rocm")
