import os
import signal

import psutil
import pytest
from support.cli import wait_for
from support.services import make_certificate
from support.stack import snapshot, write

pytestmark = pytest.mark.services


def add_gated(stack):
    """A component whose job notes its process and folder, and then waits for the gate."""
    gate = stack.root / "gate"
    script = f"""if True:
        import os, time
        print("the job has started", flush=True)
        with open('{gate}.jobs', 'a') as jobs: print(os.getpid(), os.getcwd(), file=jobs)
        while not os.path.exists('{gate}'): time.sleep(0.02)
    """
    stack.add_script("gated", script)

    def job(number):
        jobs = gate.with_suffix(".jobs")
        wait_for(lambda: jobs.exists() and len(jobs.read_text().splitlines()) > number)
        pid, folder = jobs.read_text().splitlines()[number].split(" ", 1)
        return psutil.Process(int(pid)), folder

    return gate, job


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_a_build_on_workers_equals_a_local_one_and_failures_come_back(chain, s3, dask):
    dask.start()
    assert chain.build("--cluster", dask.address, code=1).reason == "no-worker"
    dask.add_workers(2, "--memory", "2G")
    ran = chain.build("--cluster", dask.address)
    assert len(ran.built) == 4 and ran.err.count(" ran on ") == 4
    assert not list((chain.root / "build/work").glob("*/")) and "cmake" in chain.run("log", "top").out
    local = chain.another("local")
    assert len(local.build().built) == 4  # nothing was recorded in the remote cache without --push
    assert snapshot(local.dist) == snapshot(chain.dist)

    chain.add("hungry", build={"memory-per-job": "3G"})
    assert "largest declares 2" in chain.build("hungry", "--cluster", dask.address, code=1).err
    chain.add("broken", 'message(FATAL_ERROR "the real cause")')
    assert "the real cause" in chain.build("broken", "--cluster", dask.address, code=1).err


def test_interrupts_and_killed_workers(stack, dask):
    gate, job = add_gated(stack)
    dask.start()
    dask.add_workers(2)
    build = ["build", "--json", "--cluster", dask.address, "--remote-cache", "remote", "--remote-timeout", "3"]

    running = stack.start(*build)
    process, _ = job(0)
    wait_for(
        lambda: "gated: build" in running.read("err") and "ninja" in (stack.root / "build/logs/gated.log").read_text()
    )
    os.kill(running.pid, signal.SIGINT)
    running.wait().expect(130)
    wait_for(lambda: is_gone(process))

    running = stack.start(*build)
    process, folder = job(1)
    victim = int("worker1" in folder)
    os.kill(dask.workers[victim].pid, signal.SIGKILL)
    wait_for(lambda: is_gone(process))
    assert f"worker{1 - victim}" in job(2)[1]
    gate.touch()
    assert running.wait().expect(0).built == {"gated"} and stack.text("gated") == "gated\n"

    gate.unlink()
    write(stack.source("gated") / "data.txt", "changed")
    running = stack.start(*build)
    job(3)
    os.kill(dask.workers[1 - victim].pid, signal.SIGKILL)
    assert running.wait().expect(1).reason == "no-worker"


def test_tls_is_required_even_on_loopback(stack, dask):
    stack.add("base")
    build = ["--remote-cache", "remote", "--remote-timeout", "2", "--cluster"]
    dask.start()
    dask.add_workers(1)
    bare, without = dask.address.removeprefix("tls://"), {"ROCKBUILD_TLS": None}
    for address, env in ((dask.address, without), (bare, without), (f"tcp://{bare}", without), (f"tcp://{bare}", {})):
        assert stack.build(*build, address, env=env, code=2).reason == "tls-required"
        assert "openssl req" in stack.run("worker", address, "--listen", "127.0.0.1", env=env, code=2).err
    theirs = make_certificate(stack.root / "theirs")
    assert stack.build(*build, dask.address, "--tls", theirs, code=1).reason == "cluster"
    assert stack.build(*build, bare, "--tls", "tls", env=without).built == {"base"}


def test_an_open_connection_is_refused():
    # Not through the command line, so that a broken guard could not make this test connect to anything.
    from rockbuild import Settings, UsageError
    from rockbuild.engine.cluster.connections import secured

    for address in ("tcp://scheduler.invalid:8786", "scheduler.invalid:8786", "localhost:8786", "[::1]:8786"):
        with pytest.raises(UsageError, match="needs TLS"):
            secured(Settings(), address)
