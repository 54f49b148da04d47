"""Which components --asan and `build.asan` reach, and what is refused. tests/real builds them with Clang."""

import subprocess

import pytest

from rockbuild import Settings, UsageError
from rockbuild.config.locks import make_lockfile
from rockbuild.planner.plan import load_project, make_plan


def sanitized(*named, **settings):
    project = load_project(Settings(targets="gfx942", **settings))
    return {name: step for name, step in make_plan(project, named).steps.items() if step.build.asan}


def test_the_runtime_is_what_the_recipes_say_and_a_components_own_setting_wins():
    assert sanitized(asan=True, profile="full").keys() == {"rocr", "hip", "opencl"}
    overrides = {"rocr.build.asan": "false", "rocfft.build.asan": "true"}
    assert sanitized(asan=True, overrides=overrides).keys() == {"hip", "rocfft"}


def test_a_recipes_flags_for_the_sanitizer_apply_only_with_it():
    flag = "-D__has_feature(x)=0"
    assert flag in sanitized("hip", asan=True)["hip"].build.host_flags
    assert flag not in make_plan(load_project(Settings()), ["hip"]).steps["hip"].build.host_flags


def test_a_component_for_gcc_gets_clang_and_brings_it_into_the_tree():
    project = load_project(Settings(manifest="rocm-7.2.3", overrides={"rocm-core.build.asan": "true"}))
    plan = make_plan(project, ["rocm-core"])
    assert plan.steps["rocm-core"].build.toolchain == "clang" and "llvm" in plan.members


def test_a_lock_holds_the_setting_and_not_what_follows_from_it():
    locks = [make_lockfile(load_project(Settings(asan=asan)), ["hip"], host=False) for asan in (True, False)]
    assert locks[0].settings["asan"] and locks[0].recipes == locks[1].recipes


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"overrides": {"llvm.build.asan": "true"}, "from_source": "llvm"}, "it holds the sanitizer's runtime"),
        ({"asan": True, "overrides": {"hip.CMAKE_CXX_COMPILER": "g++"}}, "one sanitizer runtime"),
        ({"asan": True, "host": True, "system": "llvm"}, "--system takes llvm"),
        ({"asan": True, "host": True, "system": "hip", "overrides": {"opencl.build.asan": "false"}}, "no effect"),
        ({"asan": True, "against": "other"}, "the runtime comes from"),
    ],
)
def test_a_second_runtime_or_none_at_all_is_refused(settings, said):
    with pytest.raises(UsageError, match=said):
        sanitized("rocfft", **settings)


def test_without_clang_a_program_runs_on_gccs_runtime_with_the_users_options(stack):
    stack.add_library("one", runtime=True)
    stack.build("--asan")
    script = 'one-tool; echo " $LD_PRELOAD $ASAN_OPTIONS"'
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so.8"], text=True)
    if not runtime.startswith("/"):
        pytest.skip("this host's GCC is older than 12")
    said = stack.run("run", "--", "sh", "-c", script, env={"ASAN_OPTIONS": "exitcode=9"}).out
    assert said == "1 libasan.so.8 verify_asan_link_order=0:detect_leaks=0:exitcode=9\n"
