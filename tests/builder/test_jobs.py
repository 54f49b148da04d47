"""One pool of jobs for all builds, bounded by -j and by memory."""

import itertools

import pytest
from support.stack import write

# Each job notes when it starts and ends, with the memory it holds in between.
JOB = """
import sys, time
def note(sign):
    with open({log!r}, "a") as log:
        print(sign, sys.argv[1], file=log)
note("+")
ballast = b"x" * ({megabytes} << 20)
time.sleep({seconds})
note("-")
"""


def add_jobs(stack, name, jobs, seconds=0.25, megabytes=0, **recipe):
    stack.add_script(
        name, JOB.format(log=str(stack.root / "jobs"), seconds=seconds, megabytes=megabytes), jobs, **recipe
    )


def most_at_once(stack):
    lines = (stack.root / "jobs").read_text().splitlines()
    (stack.root / "jobs").unlink()
    return max(itertools.accumulate(1 if line[0] == "+" else -1 for line in lines))


@pytest.mark.parametrize("jobs", [1, 2, 4])
def test_j_bounds_all_nested_builds_together(stack, jobs):
    for name in ("one", "two"):
        add_jobs(stack, name, 2 * jobs, seconds=0.5 if jobs > 1 else 0.1, build={"memory-per-job": "10M"})
    stack.build("-j", jobs)
    assert most_at_once(stack) == jobs


def test_nested_make_and_tools_without_a_jobserver_keep_to_their_share(stack):
    add_jobs(stack, "fixed", 4, build={"jobserver": False})
    script = JOB.format(log=str(stack.root / "jobs"), seconds=0.25, megabytes=0)
    files = {"job.py": script, "Makefile": "all: a b c d\na b c d:\n\tpython3 job.py make\n"}
    stack.add(
        "nested", "add_custom_target(x ALL make -C ${CMAKE_SOURCE_DIR})\ninstall(FILES data.txt TYPE DATA)", files=files
    )
    stack.build("-j2")
    assert most_at_once(stack) == 2


def test_declared_memory_bounds_jobs(stack):
    for name in ("one", "two"):
        add_jobs(stack, name, 4, build={"memory-per-job": "400M"})
    stack.build("-j8", "--memory", "1G")
    assert most_at_once(stack) == 2


def test_measured_memory_replaces_the_declared(stack):
    add_jobs(stack, "one", 1, megabytes=300, build={"memory-per-job": "10M"})
    stack.build()
    add_jobs(stack, "one", 5, megabytes=300, build={"memory-per-job": "10M"})
    stack.build("-j8", "--memory", "800M")
    assert most_at_once(stack) == 2


def test_links_have_their_own_budget(stack):
    launcher = JOB.format(log=str(stack.root / "jobs"), seconds=0.3, megabytes=0)
    cmake = """
        set(CMAKE_C_LINKER_LAUNCHER python3 ${CMAKE_SOURCE_DIR}/link.py)
        foreach(name a b c)
            add_executable(${name} main.c)
        endforeach()
        install(FILES data.txt TYPE DATA)
    """
    build = {"memory-per-job": "50M", "memory-per-link": "900M"}
    stack.add("one", cmake, languages="C", files={"main.c": "int main(){}", "link.py": launcher}, build=build)
    stack.build("-j4", "--memory", "2G")
    assert most_at_once(stack) == 1


@pytest.mark.parametrize(
    ("membership", "mount", "limit"),
    [
        ("0::/job/step", "/sys/fs/cgroup rw - cgroup2 cgroup2 rw", "sys/fs/cgroup/job/memory.max"),
        (
            "4:memory:/job/step",
            "/sys/fs/cgroup/memory rw - cgroup cgroup rw,memory",
            "sys/fs/cgroup/memory/job/memory.limit_in_bytes",
        ),
    ],
    ids=["v2", "v1"],
)
def test_the_budget_follows_the_cgroup(stack, membership, mount, limit):
    add_jobs(stack, "one", 5, build={"memory-per-job": "3G"})
    machine = stack.root / "machine"
    write(machine / "proc/meminfo", f"MemAvailable: {2 << 30} kB\n")
    write(machine / "proc/self/cgroup", membership + "\n")
    write(machine / "proc/self/mountinfo", f"30 25 0:26 / {mount}\n")
    write(machine / limit, f"{8 << 30}\n")
    stack.build("-j8", env={"ROCKBUILD_SYSTEM_ROOT": str(machine)})
    assert most_at_once(stack) == 2


def test_a_killed_job_is_retried_narrower(stack):
    script = f"""
import os, pathlib
marker = pathlib.Path({str(stack.root / "killed")!r})
if not marker.exists():
    marker.touch()
    os.kill(os.getpid(), 9)
"""
    stack.add_script("one", script, 2)
    add_jobs(stack, "after", 8, seconds=0.5, depends=["one"], build={"memory-per-job": "10M"})
    ran = stack.build("-j4")
    assert "memory" in ran.err and "retrying with at most 2" in ran.err
    assert most_at_once(stack) == 4  # no token was lost


def test_a_job_that_is_always_killed_says_memory(stack):
    stack.add_script("one", "import os; os.kill(os.getpid(), 9)")
    assert stack.build("-j2", code=1).reason == "memory"


def test_source_that_speaks_of_memory_is_no_lack_of_it(stack):
    source = '#warning error: out of memory\nint main() { throw std::bad_alloc("Could not resolve, out of memory"); }\n'
    stack.add("one", "add_executable(one main.cpp)", languages="CXX", files={"main.cpp": source})
    ran = stack.build("-j2", code=1)
    assert ran.reason == "build" and "retrying" not in ran.err
    assert "main.cpp:2:" in next(line for line in ran.json["errors"][0]["details"] if "error" in line)


def test_recorded_durations_put_the_critical_path_first_and_give_an_estimate(stack):
    roots = ["brief1", "brief2", "brief3", "brief4", "long"]
    for name in roots:
        add_jobs(stack, name, 1)
    burn = "import time\nwhile time.process_time() < 1: pass\n"
    stack.add_script("tail", burn, depends=["long"])
    stack.build("-j1")
    (stack.root / "jobs").unlink()
    for name in (*roots, "tail"):
        write(stack.source(name) / "data.txt", "edited")
    planned = stack.plan().json
    assert planned["seconds"] >= planned["components"]["tail"]["seconds"] >= 0.5
    stack.build("-j1")
    started = [line.split()[1] for line in (stack.root / "jobs").read_text().splitlines() if line[0] == "+"]
    assert "long" in started[:2]  # a free slot goes to whichever has its source first; the rest wait, and are ranked
