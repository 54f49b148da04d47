"""What `verify --gpu` does with GPU checks. Scripts stand in for GPUs; tests/real/test_gpu.py runs real kernels."""

import tomllib

import pytest
from support.stack import script, sha256, tarball, write

# The GPUs are the lines of the file `gpus`, or the one that a launcher puts into $GPU.
FINDER = 'if [ -n "${GPU:-}" ]; then echo "gpu $GPU simulated"; else cat "%s"; fi'


def leaving(text):
    return f"cat >check <<'END'\n#!/bin/sh\n{text}\nEND\nchmod +x check\n"


def add_checked(stack, name, check, **recipe):
    """With a GPU check that runs the shell text `check`. It also leaves the flags that it was compiled with."""
    stack.add_gpu(name, **recipe)
    stack.pin(name, check={"smoke": [name]})
    write(stack.root / f"toolchain/smoke/{name}/run.sh", ":")
    write(stack.root / f"toolchain/smoke/{name}/gpu.sh", leaving(check) + 'echo "$OFFLOAD" >flags\n')


@pytest.fixture
def machine(stack):
    write(stack.root / "toolchain/gpu/gpu.sh", leaving(FINDER % (stack.root / "gpus")))
    write(stack.root / "gpus", "gpu gfx942:sramecc+:xnack- hardware\n")
    add_checked(stack, "one", f'test -e "{stack.root}/wrong" && echo "error: wrong result" && exit 1; cat flags')
    stack.environment["ROCKBUILD_TARGETS"] = "gfx942,gfx1100"
    return stack


def pin_archive(stack):
    archive = write(stack.root / "one.tar.gz", tarball(stack.source("one")))
    stack.pin("one", source={"url": str(archive), "sha256": sha256(archive.read_bytes())})


def ran_on(answer):
    return [f"{each['check']} {each['target']} {each['device']}" for each in answer.json["gpu"]]


def test_only_gpu_runs_kernels_and_a_wrong_number_fails(machine):
    assert "no kernel ran" in machine.run("build").out and "no kernel ran" in machine.run("verify").out
    assert "GPU checks passed on gfx942 hardware: one" in machine.run("verify", "--gpu").out
    assert (machine.root / "build/logs/gpu-one-gfx942.log").read_text().startswith("--offload-arch=gfx942\n")
    write(machine.root / "wrong", "")
    failed = machine.run("verify", "--gpu", code=1).err
    assert "one: the GPU check one failed on gfx942" in failed and "wrong result" in failed


@pytest.mark.parametrize(
    ("targets", "found", "said"),
    [
        ("gfx942", "error: /dev/kfd: Permission denied\nhint: join the group\n", "no usable GPU: /dev/kfd: Permission"),
        ("gfx942", "gpu gfx1100 hardware\n", "the GPU is gfx1100, and the tree is for gfx942"),
        ("gfx942:xnack+", "gpu gfx942:sramecc+:xnack- hardware\n", "the tree is for gfx942:xnack+"),
        ("gfx942", "", "no usable GPU"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_a_failure_with_its_cause(machine, targets, found, said):
    write(machine.root / "gpus", found)
    assert said in machine.run("build", "--gpu", "--targets", targets, code=1).err


def test_each_kind_of_gpu_is_checked_with_the_others_visible_and_an_excluded_one_is_named(machine):
    check = 'test "$CHECK_GPU $(cat flags)" = "gfx1101 --offload-arch=gfx11-generic" && ! env | grep VISIBLE_DEVICES'
    add_checked(machine, "two", check, gpu={"exclude": ["gfx942"]})
    write(machine.root / "gpus", "gpu gfx942 hardware\ngpu gfx1036 hardware\ngpu gfx1101 hardware\n")
    machine.environment["ROCKBUILD_TARGETS"] = "gfx942,gfx11-generic"
    machine.build()
    assert sorted(ran_on(machine.run("verify", "--gpu", "--json"))) == [
        "one gfx1101 hardware",
        "one gfx942 hardware",
        "two gfx1101 hardware",
    ]
    write(machine.root / "gpus", "gpu gfx942 hardware\n")
    assert "no kernel ran: two not run, since two has no code" in machine.run("verify", "two", "--gpu", code=1).err


def test_a_gpu_that_the_user_hides_is_named_and_is_no_pass(machine):
    add_checked(machine, "two", 'test "$CHECK_GPU $HIP_VISIBLE_DEVICES" = "gfx942 0" || exit 77')
    write(machine.root / "gpus", "gpu gfx942 hardware\ngpu gfx1100 hardware\n")
    machine.build()
    machine.environment["HIP_VISIBLE_DEVICES"] = "0"
    assert ran_on(machine.run("verify", "two", "--gpu", "--json")) == ["two gfx942 hardware"]
    machine.environment["HIP_VISIBLE_DEVICES"] = ""
    assert "HIP_VISIBLE_DEVICES hides gfx942" in machine.run("verify", "two", "--gpu", code=1).err


def test_a_tree_without_gpu_checks_does_not_pass_them(stack):
    stack.add("plain")
    stack.build()
    assert "no kernel ran" in stack.run("verify", "--gpu", code=1).err


def test_a_build_checks_a_gpu_of_its_targets_by_itself_and_keeps_its_results(machine):
    write(machine.root / "nodes/1/properties", "gfx_target_version 90402\n")
    machine.environment["ROCKBUILD_KFD_TOPOLOGY"] = str(machine.root / "nodes")
    wrong = write(machine.root / "wrong", "")
    assert "the GPU check one failed" in machine.run("build", code=1).err
    wrong.unlink()
    again = machine.run("build").out
    assert "passed on gfx942 hardware" in again and "1 cached" in again
    write(machine.root / "gpus", "error: /dev/kfd: Permission denied\nhint: join the group\n")
    assert "no kernel ran on a GPU; /dev/kfd: Permission denied" in machine.run("build", "--targets", "gfx942").out


def test_a_launcher_runs_each_program_once_for_each_target_and_its_record_adds_up(machine):
    machine.environment |= {"LD_LIBRARY_PATH": "/another/rocm/lib", "ACCOUNT": "ours"}
    add_checked(machine, "two", 'test -z "${LD_LIBRARY_PATH:-}" && test -e tree/lib/two.co')
    launch = 'test "$ACCOUNT" = ours && test -e "$1/lib/one.co" || exit 7; export GPU=$2; shift 2; exec "$@"'
    script(machine.root / "my launcher", launch)
    machine.build()
    verified = machine.run("verify", "--json", "--launcher", "'./my launcher' {tree} {target}")
    assert ran_on(verified) == [f"{name} {gpu} simulated" for name in ("one", "two") for gpu in ("gfx1100", "gfx942")]
    assert "asked for gfx1100" in machine.run("verify", "--launcher", "env GPU=gfx942 X={target}", code=1).err
    script(machine.root / "lacking", 'case $* in *gpu-finder*) exec "$@";; *) exit 98;; esac')
    assert "one was not run on gfx942" in machine.run("verify", "--launcher", "./lacking", code=1).err
    for text in ("", "absent", "env 'open"):
        assert machine.run("verify", "--json", "--launcher", text, code=2).reason == "usage"


def test_the_record_tells_simulated_from_hardware(machine):
    pin_archive(machine)
    machine.build()
    record = machine.root / "manifests/proven/toy.toml"
    machine.run("verify", "--record", record, "--launcher", "env GPU={target}")
    machine.run("verify", "--record", record, "--gpu")
    machine.run("verify", "--record", record)
    proof = tomllib.loads(record.read_text())["built"]["one"]
    assert (proof["loaded"], proof["simulated"], proof["hardware"]) == (True, ["gfx1100", "gfx942"], ["gfx942"])
    assert "simulated GPUs  gfx1100, gfx942\nreal GPUs       gfx942\n" in machine.run("list", "one").out
    write(machine.source("one") / "data.txt", "another pin")
    pin_archive(machine)
    machine.build()
    machine.run("verify", "--record", record)
    assert not {"simulated", "hardware"} & tomllib.loads(record.read_text())["built"]["one"].keys()
