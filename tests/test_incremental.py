"""Incremental equals clean, whatever was edited, interrupted or collected in between.

ROCKBUILD_TEST_STEPS and ROCKBUILD_TEST_KILLS make these runs longer.
"""

import contextlib
import os
import random
import shutil
import signal
import time

from hypothesis import HealthCheck, Phase, seed, settings, strategies
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from support.stack import Stack, diff, snapshot, write

STEPS = int(os.environ.get("ROCKBUILD_TEST_STEPS", "18"))
KILLS = int(os.environ.get("ROCKBUILD_TEST_KILLS", "5"))
DESCRIPTION = "share/rockbuild/stack.json"
COMPILED = """
    add_library(compiled STATIC value.c)
    target_include_directories(compiled PRIVATE first second)
    target_compile_definitions(compiled PRIVATE "value=value${EXTRA}")
    install(TARGETS compiled)
    file(GLOB texts *.txt)
    install(FILES ${texts} DESTINATION share/compiled)
"""
names = strategies.sampled_from(["base", "middle", "top", "compiled"])
words = strategies.sampled_from(["a", "b", "c"])


def small_stack(folder):
    stack = Stack(folder)
    stack.add(
        "base", "install(FILES data.txt patched.txt DESTINATION share/base)", files={"patched.txt": "as it came\n"}
    )
    stack.add_user("middle", "base")
    stack.add_user("top", "middle")
    stack.add_gpu("kernels")
    headers = {"second/value.h": "#define VALUE 'a'", "value.c": '#include "value.h"\nint value = VALUE;'}
    stack.add("compiled", COMPILED, languages="C", files=headers)
    stack.environment["ROCKBUILD_TARGETS"] = "gfx942"
    return stack


def interrupt(running, seconds, number):
    time.sleep(seconds)
    with contextlib.suppress(ProcessLookupError):
        os.kill(running.pid, number)
    running.wait()


def clean_tree(stack, *options):
    shutil.rmtree(stack.root / "clean", ignore_errors=True)
    clean = stack.another("clean")
    clean.build(*options)
    return snapshot(clean.dist)


def test_every_incremental_build_equals_a_clean_one(tmp_path_factory):
    taken = []

    class Changes(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.stack, self.options = small_stack(tmp_path_factory.mktemp("machine")), {}
            self.developing = False

        def flags(self):
            return [f"--set={name}.EXTRA={value}" for name, value in self.options.items()]

        def check(self):
            taken.append(1)
            self.stack.build(*self.flags())
            ours, clean = snapshot(self.stack.dist), clean_tree(self.stack, *self.flags())
            if self.developing:  # which is marked there
                del ours[DESCRIPTION], clean[DESCRIPTION]
            assert ours == clean

        @rule(name=names, text=words, check=strategies.booleans())
        def edit_keeping_the_time(self, name, text, check):
            os.utime(write(self.stack.source(name) / "data.txt", text), (0, 0))
            self.check() if check else taken.append(1)

        @rule(path=strategies.sampled_from(["first/value.h", "second/value.h", "more.txt"]), text=words)
        def add_or_edit_a_file(self, path, text):
            os.utime(write(self.stack.source("compiled") / path, f"#define VALUE '{text}'"), (0, 0))
            self.check()

        @rule(path=strategies.sampled_from(["first/value.h", "more.txt"]))
        def remove_a_file(self, path):
            (self.stack.source("compiled") / path).unlink(missing_ok=True)
            self.check()

        @rule()
        def start_or_stop_developing(self):
            how = ["--stop"] if self.developing else ["--source", self.stack.source("compiled")]
            self.stack.run("develop", "compiled", *how)
            self.developing = not self.developing
            self.check()

        @rule(name=names, value=words)
        def set_option(self, name, value):
            self.options[name] = value
            self.check()

        @rule(text=strategies.none() | words)
        def patch(self, text):
            self.stack.patch("base", *([diff("patched.txt", "as it came\n", f"{text}\n")] if text else []))
            self.check()

        @rule(gpus=strategies.sampled_from(["gfx942", "gfx1100", "gfx942,gfx1100"]))
        def retarget(self, gpus):
            self.stack.environment["ROCKBUILD_TARGETS"] = gpus
            self.check()

        @rule(
            needed=strategies.sampled_from(["base", "middle"]),
            kind=strategies.sampled_from(["depends", "build-depends"]),
        )
        def rewire(self, needed, kind):
            self.stack.add_user("top", needed, **{kind: [needed]})
            self.check()

        @rule(name=names)
        def build_one(self, name):
            self.stack.build(name, *self.flags())
            taken.append(1)

        @rule(
            text=words,
            seconds=strategies.floats(0, 0.8),
            number=strategies.sampled_from([signal.SIGINT, signal.SIGKILL]),
        )
        def interrupt_a_build(self, text, seconds, number):
            write(self.stack.source("base") / "data.txt", text)
            interrupt(self.stack.start("build", *self.flags()), seconds, number)
            taken.append(1)

        @rule(limit=strategies.sampled_from(["1K", "3K", "1G"]))
        def collect(self, limit):
            self.stack.run("cache", "gc", "--cache-limit", limit)
            taken.append(1)

        def teardown(self):
            self.check()

    each_run = settings(
        max_examples=3,
        stateful_step_count=min(STEPS // 3, 50),
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    while len(taken) < STEPS:
        run_state_machine_as_test(seed(len(taken))(Changes), settings=each_run)


def test_a_build_killed_at_any_moment_ends_in_the_clean_tree(tmp_path):
    stack = small_stack(tmp_path)
    started = time.monotonic()
    expected = clean_tree(stack)
    duration, moments = time.monotonic() - started, random.Random(0)
    for _ in range(KILLS):
        for folder in (stack.cache, stack.root / "build"):
            shutil.rmtree(folder, ignore_errors=True)
        interrupt(stack.start("build"), moments.uniform(0, duration), signal.SIGKILL)
        stack.build()
        assert snapshot(stack.dist) == expected


def test_a_folder_left_by_a_failure_gets_a_changed_dependency_of_the_same_size(tmp_path):
    stack = Stack(tmp_path)
    stack.add("base", "install(FILES data.txt DESTINATION share/base)")
    stack.add_user("middle", "base")
    write(stack.source("base") / "data.txt", "b")
    (stack.source("middle") / "data.txt").unlink()
    stack.build(code=1)
    write(stack.source("base") / "data.txt", "a")
    write(stack.source("middle") / "data.txt", "m")
    stack.build()
    assert (stack.dist / "share/middle/data.txt").read_text() == "am"
