"""Kills, interruptions, full disks and builds that meet."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from support.cli import Ran, wait_for
from support.stack import INSTALL_TEXT, write

# Waits for as long as the file `hold` exists, having written its process ID beside it.
WAIT = """
import os, pathlib, time
root = pathlib.Path({root!r})
with open(root / "runs", "a") as runs:
    print(os.getpid(), file=runs)
while (root / "hold").exists():
    time.sleep(0.02)
"""


@pytest.fixture
def held(stack):
    write(stack.root / "hold", "")
    stack.add_script("one", WAIT.format(root=str(stack.root)))
    return stack


def runs(stack):
    return [int(word) for word in (stack.root / "runs").read_text().split()] if (stack.root / "runs").exists() else []


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_no_child_outlives_it_and_the_next_run_resumes(held, number, code):
    running = held.start("build", "--json")
    wait_for(lambda: runs(held))
    os.kill(running.pid, number)
    ran = running.wait().expect(code)
    assert code < 0 or ran.reason == "interrupted"
    wait_for(lambda: is_gone(runs(held)[0]))
    (held.root / "hold").unlink()
    assert "one: configure" not in held.build().err and held.text("one") == "one\n"


def test_killed_during_install_nothing_partial_is_trusted(held):
    cmake = """install(CODE [[
        if(EXISTS "%s/hold")
            file(WRITE "$ENV{DESTDIR}/opt/rocm/partial" "")
        endif()
    ]])
    install(CODE "execute_process(COMMAND python3 ${CMAKE_SOURCE_DIR}/job.py)")
    """
    held.add("one", cmake % held.root + INSTALL_TEXT.format(name="one"))
    running = held.start("build")
    wait_for(lambda: runs(held))
    os.kill(running.pid, signal.SIGKILL)
    running.wait()
    (held.root / "hold").unlink()
    resumed = held.build()
    assert resumed.built == {"one"} and "one: configure" not in resumed.err
    assert held.text("one") == "one\n" and not (held.dist / "partial").exists()


def test_a_changed_configuration_inherits_no_cmake_cache(stack):
    stack.add("one", "if(FAIL)\nadd_custom_target(x ALL false)\nendif()\n" + INSTALL_TEXT.format(name="one"))
    stack.build("--set", "one.FAIL=ON", code=1)
    assert stack.build("--unset", "one.FAIL").built == {"one"}


def test_an_edit_in_the_work_folder_never_enters_the_cache(stack):
    stack.add_script("one", "raise SystemExit(1)")
    stack.build(code=1)
    write(stack.root / "build/work/one/source/job.py", "")
    stack.build(code=1)


@pytest.mark.parametrize(
    ("folder", "said"), [("build", "waiting for another rockbuild"), ("other", "waiting for another build")]
)
def test_two_builds_in_one_folder_or_one_cache_compile_once(held, folder, said):
    first = held.start("build")
    wait_for(lambda: runs(held))
    second = held.start("build", "--json", "--build-dir", folder)
    wait_for(lambda: said in second.read("err"))
    (held.root / "hold").unlink()
    first.wait().expect(0)
    assert second.wait().expect(0).statuses == {"one": "cached"} and len(runs(held)) == 1


def on_own_mount(stack, script):
    """Run a shell script in which `disk` is a small file system of its own."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("this machine has no user namespaces")
    (stack.root / "disk").mkdir()
    prelude = f'mount -t tmpfs -o size=40m tmpfs disk; rockbuild() {{ "{sys.executable}" -m rockbuild "$@"; }}\n'
    command = ["unshare", "-rm", "sh", "-c", prelude + script]
    done = subprocess.run(command, cwd=stack.root, env=stack.environment, capture_output=True, text=True)
    return Ran(done.returncode, done.stdout, done.stderr)


def test_a_disk_that_fills_warns_first_fails_clearly_and_leaves_the_store_sound(stack):
    cmake = """
        execute_process(COMMAND truncate -s 60M ${CMAKE_BINARY_DIR}/big)
        install(FILES ${CMAKE_BINARY_DIR}/big TYPE DATA)
    """
    stack.add("base")
    stack.add("one", cmake, depends=["base"], build={"disk": "60M"})
    script = "rockbuild --cache-dir disk >&2; mount -o remount,size=200m disk; rockbuild --cache-dir disk --json"
    ran = on_own_mount(stack, script).expect(0)
    assert (
        "this build needs about" in ran.err
        and "No space left on device" in ran.err
        and "free some disk space" in ran.err
    )
    assert ran.statuses == {"base": "cached", "one": "built"}


def test_a_build_folder_that_fills_fails_clearly_and_keeps_its_tree(stack):
    cmake = """
        execute_process(COMMAND head -c ${SIZE} /dev/zero OUTPUT_FILE ${CMAKE_BINARY_DIR}/big)
        install(FILES ${CMAKE_BINARY_DIR}/big TYPE DATA)
    """
    stack.add("one", cmake)
    script = """
        rockbuild --build-dir disk --set one.SIZE=1 >&2
        rockbuild --build-dir disk --set one.SIZE=30M >&2; echo "exit $?, $(wc -c <disk/dist/rocm/share/big) byte" >&2
        mount -o remount,size=200m disk; rockbuild --build-dir disk >&2; wc -c <disk/dist/rocm/share/big
    """
    ran = on_own_mount(stack, script).expect(0)
    assert "free some disk space" in ran.err and "exit 1, 1 byte" in ran.err and int(ran.out) == 30 << 20


def test_a_read_only_cache_is_a_clear_error(stack):
    stack.add("one")
    assert (
        on_own_mount(stack, "mount -o remount,ro disk; rockbuild --cache-dir disk --json").expect(1).reason
        == "permission"
    )


def test_damaged_records_of_the_build_folder_are_written_anew(stack):
    stack.add("one")
    stack.build()
    for name, key in (("config", "libdir"), ("unchanged", "surveys"), ("tree", "inode"), ("tree-lock", "{")):
        stack.build()
        record = stack.root / f"build/.rockbuild/{name}.json"
        record.write_text(record.read_text().replace(key, "?"))
        assert not stack.build().built
    stack.run("package")


def test_standard_output_closed_or_full(stack):
    stack.add("one")
    for words, code in (("plan >&-", 0), ("plan --json >/dev/full", 1), ("why absent --json >/dev/full", 2)):
        command = ["sh", "-c", f'"$0" -u -m rockbuild {words}', sys.executable]
        done = subprocess.run(command, cwd=stack.root, env=stack.environment, capture_output=True, text=True)
        Ran(done.returncode, done.stdout, done.stderr).expect(code)


@pytest.mark.parametrize("change", [os.unlink, lambda path: path.parent.rename(path.parent.with_name("other"))])
def test_a_file_that_goes_during_a_build_is_missed_by_the_next(held, change):
    extra = write(held.source("one") / "folder/extra", "")
    write(held.source("one") / "folder/stays", "")
    (held.root / "hold").unlink()
    held.build()
    write(held.root / "hold", "")
    running = held.start("build", "--set", "one.AGAIN=1")
    wait_for(lambda: len(runs(held)) == 2)
    change(extra)
    (held.root / "hold").rename(held.root / "released")
    running.wait().expect(0)
    assert held.build().built == {"one"}
