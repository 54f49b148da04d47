"""The cases that build real ROCm."""

import difflib
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks import superbuild
from benchmarks.bench import TARGETS, Bench, Figure, Word, median_seconds, timed
from benchmarks.turns import in_turns
from rockbuild import Settings, load
from rockbuild.basics.digests import digest_file
from rockbuild.engine.runs import load_run
from rockbuild.engine.session import opened
from rockbuild.model.events import ignore
from rockbuild.planner.graph import Graph
from rockbuild.planner.plan import load_project

_CHECKOUT, _RELEASED = Path(__file__).parents[1], "72a5da0"
_PATCHED_FILE = "hipamd/src/hip_error.cpp"


def nothing_changed(bench: Bench) -> Iterator[Figure]:
    """BuildStream gets the same graph, with elements that only import one small file."""
    ours = median_seconds(bench.command("build"), bench.folder, 21)
    python = median_seconds([sys.executable, "-c", "pass"], bench.folder, 21)
    yield Figure("Nothing changed, to `python -c pass`", f"{ours / python:.1f}", f"{ours:.3f} s / {python:.4f} s")

    project = bench.folder / "buildstream"
    (project / "files").mkdir(parents=True)
    (project / "project.conf").write_text("name: peer\nmin-version: 2.0\n")
    (project / "user.conf").write_text(
        f"cachedir: {project}/cache\nlogdir: {project}/logs\nsourcedir: {project}/sources\n"
    )
    graph = Graph(load())
    for name in graph.order:
        (project / "files" / name).write_text(name)
        needs = [f"{each}.bst" for each in graph.needs(name)]
        (project / f"{name}.bst").write_text(
            f"kind: import\ndepends: {needs}\nsources:\n- kind: local\n  path: files/{name}\n"
        )
    (project / "all.bst").write_text(f"kind: stack\ndepends: {[f'{name}.bst' for name in graph.order]}\n")
    peer = bench.folder / "buildstream-venv"
    subprocess.run([sys.executable, "-m", "venv", peer], check=True)
    timed([peer / "bin/pip", "install", "BuildStream==2.8.1"], project)
    with opened(load_project(Settings(cache_dir=bench.cache)), ignore) as session:  # it will not start without one
        (peer / "bin/bwrap").write_text(f'#!/bin/sh\nexec {shlex.join(session.builder.roots.bubblewrap())} "$@"')
    (peer / "bin/bwrap").chmod(0o755)
    path = f"PATH={os.environ['PATH']}:{peer}/bin"
    theirs = median_seconds(["env", path, peer / "bin/bst", "--config", "user.conf", "build", "all.bst"], project, 7)
    yield Figure("Nothing changed, to BuildStream", f"{ours / theirs:.2f}", f"{ours:.3f} s / {theirs:.2f} s")


def new_folder(bench: Bench) -> Iterator[Figure]:
    build: list[Word] = ["build", "--targets", TARGETS, "--cache-dir", bench.cache, "--build-dir", "new", "--no-verify"]
    pairs = []
    for _ in range(9):
        pair = []
        for command in (bench.command(*build), ["cp", "-a", "build/dist/rocm", "new"]):
            os.sync()
            pair.append(timed(command, bench.folder).seconds)
            shutil.rmtree(bench.folder / "new")
        pairs.append(pair)
    ours, copy = (statistics.median(column) for column in zip(*pairs, strict=True))
    yield Figure("New build folder, warm store, to `cp -a`", f"{ours / copy:.2f}", f"{ours:.2f} s / {copy:.2f} s")


def cold_default(bench: Bench) -> Iterator[Figure]:
    """Each has the downloads. The superbuild also has its sources unpacked, and LLVM finished."""
    released = bench.folder / "released"
    subprocess.run(["git", "clone", "--quiet", "--shared", _CHECKOUT, released], check=True)
    subprocess.run(["git", "-C", released, "checkout", "--quiet", _RELEASED], check=True)
    commands: dict[str, Sequence[Word]] = {}
    for name, program in (("ours", bench.command()), ("released", [released / "bootstrap"])):
        cache = bench.cache_without(f"{name}-cache", "results", "roots", "compiled", "objects", "facts")
        options: list[Word] = ["--targets", TARGETS, "--cache-dir", cache, "--build-dir", f"{name}-build"]
        timed([*program, "fetch", *options], bench.folder)
        commands[name] = [*program, "build", "--require-sandbox", "--offline", *options]
    commands["superbuild"] = superbuild.lay_out(Settings(cache_dir=bench.cache, targets=TARGETS), bench.folder / "peer")
    os.sync()
    ours, before, theirs = in_turns(commands, bench.folder).values()

    yield Figure.ratio("Cold `default`, to the superbuild", ours.seconds, theirs.seconds)
    yield Figure.ratio("The same, CPU", ours.cpu_seconds, theirs.cpu_seconds)
    yield Figure.ratio(f"Cold `default`, to `{_RELEASED}`", ours.seconds, before.seconds)
    yield Figure.ratio("The same, CPU", ours.cpu_seconds, before.cpu_seconds)


def develop_share(bench: Bench) -> Iterator[Figure]:
    """All but ninja's time, after an edit to one file: for a new command, and under --watch."""
    place: list[Word] = ["--targets", TARGETS, "--cache-dir", bench.cache, "--build-dir", "developing"]
    bench.rockbuild("build", *place)
    bench.rockbuild("develop", "rocfft", *place)
    bench.rockbuild("build", "rocfft", *place)
    source = bench.folder / "develop/rocfft/library/src/auxiliary.cpp"
    command = bench.command("build", "rocfft", "--json", *place)

    def median_share(rebuild: Callable[[], object]) -> float:
        shares = []
        for _ in range(5):
            started = time.perf_counter()
            with source.open("a") as file:
                file.write(f"\nint rocfft_edit_{time.time_ns()};\n")
            rebuild()
            seconds = time.perf_counter() - started
            run = load_run(Settings(build_dir=bench.folder / "developing").folders)
            jobs = next(each.usage.jobs for each in run.components if each.name == "rocfft" and each.usage)
            shares.append(seconds - (max(end for _, _, end in jobs) - min(start for _, start, _ in jobs)))
        return statistics.median(shares)

    shares = {"a `develop` rebuild": median_share(lambda: timed(command, bench.folder))}
    watching = [*command, "--watch", "--quiet"]
    with subprocess.Popen(watching, cwd=bench.folder, stdout=subprocess.PIPE) as watch:
        assert watch.stdout
        try:
            watch.stdout.readline()  # Each build prints one line.
            shares["a rebuild under `--watch`"] = median_share(watch.stdout.readline)
        finally:
            watch.terminate()
    python = median_seconds([sys.executable, "-c", "pass"], bench.folder, 21)
    for work, share in shares.items():
        basis = f"{share:.2f} s / {python:.4f} s"
        yield Figure(f"Our share of {work}, to `python -c pass`", f"{share / python:.0f}", basis)


def clr_patch(bench: Bench) -> Iterator[Figure]:
    cache = bench.cache_without("clr-cache", "compiled")
    common: list[Word] = ["--profile", "core", "--targets", TARGETS, "--cache-dir", cache, "--build-dir", "clr"]
    bench.rockbuild("build", *common)
    bench.rockbuild("clean", "hip", *common)
    cold = bench.rockbuild("build", "hip", *common)
    patched = bench.rockbuild("build", "hip", *common, "--manifest", _patched_release(bench, "NotKnown"))
    yield Figure.ratio("One-line patch to CLR, to its cold build", patched.seconds, cold.seconds)


def fresh_runner(bench: Bench) -> Iterator[Figure]:
    """Two runners with empty caches build CLR from sources that differ in one line. Only the second finds objects."""
    common: list[Word] = ["build", "hip", "--targets", "gfx1100", "--remote-cache", "remote", "--push"]
    bench.rockbuild(*common, "--cache-dir", bench.cache, "--build-dir", "seeding")
    shutil.rmtree(bench.folder / "remote/v1/device-code", ignore_errors=True)
    commands, jobs = [], []
    for name in ("First", "Second"):
        place: list[Word] = ["--cache-dir", f"{name}-cache", "--build-dir", f"{name}-build"]
        timing = bench.rockbuild(*common, *place, "--manifest", _patched_release(bench, name))
        run = load_run(Settings(build_dir=bench.folder / f"{name}-build").folders)
        commands.append(timing.cpu_seconds)
        jobs.append(sum(each.usage.cpu_seconds for each in run.components if each.usage))
    yield Figure.ratio("A fresh runner after a one-line change to CLR, to its cold build, CPU", jobs[1], jobs[0])
    yield Figure.ratio("The same, with all else that an empty machine does", commands[1], commands[0])


def _patched_release(bench: Bench, word: str) -> Path:
    """Write a manifest of the release with one more patch, which puts `word` into a function's code."""
    checkout = bench.folder / "develop/hip"
    if not checkout.exists():
        bench.rockbuild("develop", "hip", "--cache-dir", bench.cache, "--build-dir", "checking-out")
    old = (checkout / _PATCHED_FILE).read_text()
    new = old.replace('"hipErrorUnknown"', f'"hipError{word}"', 1)
    assert new != old
    lines = difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{_PATCHED_FILE}", f"b/{_PATCHED_FILE}")
    site = bench.folder / f"site-{word}"
    (site / "patches").mkdir(parents=True)
    (site / "patches/one-line.patch").write_text("".join(lines))
    release = load()
    patches = [*release.components["hip"].pin.patches, "one-line.patch"]
    (site / "site.toml").write_text(f'format = 1\nextends = "{release.name}"\ncomponents.hip.patches = {patches}\n')
    return site / "site.toml"


def third_target(bench: Bench) -> Iterator[Figure]:
    cache = bench.cache_without("target-cache", "compiled")
    place: list[Word] = ["rocrand", "--cache-dir", cache, "--build-dir", "targets"]

    def build(targets: str, *options: str) -> tuple[float, str]:
        timing = bench.rockbuild("build", *place, "--targets", targets, *options, watch_every=0.25)
        library = digest_file(bench.folder / "targets/dist/rocm/lib/librocrand.so")
        bench.rockbuild("clean", *place)  # so that no later build finds this result
        return timing.cpu_seconds, library

    _, together = build(TARGETS)  # from the cache, as the default profile built it
    build(TARGETS.partition(",")[0])
    _, one_by_one = build(TARGETS)
    added, three = build(f"{TARGETS},gfx1151")
    cold, uncached = build(f"{TARGETS},gfx1151", "--no-compiler-cache")
    yield Figure(
        "A third target for rocRAND, to a cold build, CPU", f"{added / cold:.2f}", f"{added:.0f} s / {cold:.0f} s"
    )
    for ways, first, second in (
        ("together and one by one", together, one_by_one),
        ("one by one and uncached", three, uncached),
    ):
        yield Figure(
            f"rocRAND's bytes, targets {ways}",
            "same" if first == second else "DIFFER",
            f"SHA-256 {first[:12]}, {second[:12]}",
        )
