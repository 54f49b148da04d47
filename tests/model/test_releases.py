"""The bundled releases, and the record of what has been proven."""

import re
import tomllib
from pathlib import Path

import pytest
from support.stack import diff, sha256, tarball, write

from rockbuild.basics.units import MIB, format_duration, format_size

CHECKOUT = Path(__file__).parents[2]
DEFAULT = "rocm-6.4-llvm22"
MISSION = {
    *("llvm", "device-libs", "comgr", "rocr", "hip", "rocblas", "tensile", "rocfft", "miopen", "rccl"),
    *("rocprofiler-sdk", "amdsmi"),
}
CURRENT = ("--manifest", "rocm-10.1", "--offline")


def pending(ran):
    return {name for name, status in ran.statuses.items() if status == "pending"}


def pin_archives(stack):
    for name in stack.document["components"]:
        archive = write(stack.root / f"{name}.tar.gz", tarball(stack.source(name)))
        stack.pin(name, source={"url": str(archive), "sha256": sha256(archive.read_bytes())})


@pytest.mark.parametrize("release", ["rocm-6.4.3", "rocm-7.2.3", "rocm-10.1", "nightly"])
def test_amds_releases_are_planned_offline_and_said_to_be_unproven(stack, release):
    ran = stack.plan("--manifest", release, "--profile", "full", "--targets", "gfx942,gfx1100", "--offline")
    assert pending(ran) >= MISSION
    assert ran.err.count("never built") == 1


def test_the_current_release_says_what_will_not_fit_and_its_hint_works(stack):
    small = (*CURRENT, "--targets", "gfx942,gfx1100", "--memory", "1G")
    ran = stack.plan(*small)
    assert pending(ran) >= MISSION
    way_out = re.search(r"will not fit: hipblaslt for .* of memory.*\nhint: go on with (.*?);", ran.err)[1]
    ran = stack.plan(*small, *way_out.split())
    assert pending(ran) >= MISSION and "hipblaslt" not in pending(ran) and "will not fit" not in ran.err
    assert "of memory, and" not in stack.plan(*CURRENT, "--targets", "gfx1100", "--memory", "1G").err


def test_nothing_of_the_current_release_is_proven_or_left_at_an_older_one(stack):
    assert stack.run("list", *CURRENT).out.count("never built") > len(MISSION)
    components = stack.run("list", "--json", *CURRENT).json["components"]
    assert not any(each["proven"] for each in components.values())
    of_other_versions = {name for name, each in components.items() if each["version"] != "10.1.0"}
    assert of_other_versions == {"amdclang", "half", "rocm-smi"}
    assert "rocm-smi" not in stack.plan(*CURRENT, "--profile", "full", "--targets", "gfx942").statuses


@pytest.mark.parametrize(
    ("release", "flags", "used"),
    [
        ("rocm-6.4.3", "--targets gfx942", False),
        ("rocm-6.4.3", "--targets gfx942 --set miopen.MIOPEN_USE_COMPOSABLEKERNEL=ON", True),
        ("rocm-7.2.3", "--targets gfx942,gfx1100", True),
        ("rocm-7.2.3", "--targets gfx942,gfx90c", False),
        ("rocm-7.2.3", "--targets gfx1201", False),
        ("rocm-10.1", "--targets gfx1201", True),
    ],
)
def test_where_miopen_gets_composable_kernel(stack, release, flags, used):
    ran = stack.plan("miopen", "--manifest", release, "--offline", *flags.split())
    assert ("composable-kernel" in pending(ran)) == used


def test_what_an_old_gpu_goes_without_is_said(stack):
    ran = stack.plan("--manifest", "rocm-6.4.3", "--profile", "full", "--targets", "gfx906", "--offline")
    assert (ran.statuses["hipblaslt"], ran.statuses["rocblas"]) == ("skipped", "pending")
    assert "hipblaslt does not support gfx906 (" in ran.err and "rocblas is built without hipblaslt" in ran.err


def test_a_component_of_other_releases_names_them(stack):
    assert "nightly, rocm-10.1, rocm-6.4.3, rocm-7.2.3" in stack.plan("MIOpen", "--manifest", DEFAULT, code=2).err


def test_the_default_release_gives_llama_cpp_tensile_and_says_that_it_is_unproven(stack):
    default = ("--manifest", DEFAULT, "--offline", "--targets", "gfx1100")
    ran = stack.plan(*default, "--profile", "llama.cpp")
    assert pending(ran) >= {"hip", "tensile", "rocblas", "hipblas"} and "rocsolver" not in pending(ran)
    assert {"tensile", "hipblas"} <= set(re.search(r"never built.*: (.*)", ran.err)[1].split(", "))
    assert not pending(stack.plan(*default, "--profile", "full")) & {"tensile", "hipblas", "hiprand"}
    assert "rocm-10.1" in stack.plan(*default, "--profile", "pytorch", code=2).err


def test_the_current_release_has_a_profile_for_each_program(stack):
    listed = stack.run("list", "--json", *CURRENT).json["components"]
    for_llama, for_pytorch = (
        {name for name, each in listed.items() if profile in each["profiles"]} for profile in ("llama.cpp", "pytorch")
    )
    assert for_llama >= {"tensile", "hipblas"} and not for_llama & {"hipblaslt", "rocsolver"}
    assert for_pytorch >= {"hipblaslt", "miopen", "rccl", "hipsolver"} and not for_pytorch & {"opencl", "rocgdb"}


def test_the_manual_agrees_with_the_record(stack):
    page = (CHECKOUT / "docs/releases.md").read_text()
    components = stack.run("list", "--json", "--manifest", DEFAULT).json["components"]
    record = tomllib.loads((CHECKOUT / f"manifests/proven/{DEFAULT}.toml").read_text())
    from_source = stack.run("list", "--json", "--manifest", DEFAULT, "--from-source", "llvm").json["components"]
    lapsed = [name for name in record["built"] if not from_source[name]["proven"]]
    lapsed += [name for name in record["prebuilt"] if not components[name]["proven"]]
    assert lapsed == [], "these pins changed: build them, and run `rockbuild verify --record`"
    for name, each in components.items():
        cells = ["never built"]
        if proof := each["proof"]:
            cells = [", ".join(proof["targets"]) or "any"]
            if proof["cpu_seconds"] is not None:
                cells += [format_duration(proof["cpu_seconds"]), format_size(proof["job_mib"] * MIB)]
        assert f"| `{name}` | {each['version']} | {' | '.join(cells)} |" in page
    llvm, section = from_source["llvm"]["proof"], (CHECKOUT / "docs/default-release.md").read_text()
    assert f"{format_duration(llvm['cpu_seconds'])} of CPU time" in section
    assert f"needs {format_size(llvm['job_mib'] * MIB)}" in section


def test_a_proof_comes_from_a_checked_build_and_lapses_with_its_pin(stack):
    record = write(
        stack.root / "manifests/proven/toy.toml", '[unproven]\nKernels = "took too long"\nLater = "no port" # yet\n'
    )
    stack.add_gpu("kernels")
    stack.add("later", note="lacks a feature")
    stack.add_gpu("unsupported", gpu={"exclude": ["gfx942"]})
    pin_archives(stack)
    stack.document["profiles"] = {"default": ["kernels"], "full": ["kernels", "later", "unsupported"]}
    stack.save()
    said = stack.build("--targets", "gfx942").err
    assert "may fail: kernels\n" in said and said.endswith("--profile full would add later\n")

    stack.run("verify", "--record", record)
    assert re.search(r"\nbuilt for +gfx942\n(.*\n)?CPU time ", stack.run("list", "kernels").out)
    listed = stack.run("list").out
    assert re.search(r"\nkernels +\S+ +built ", listed)
    assert re.search(r"\nlater +no port", listed) and "took too long" not in listed
    assert "# yet" in record.read_text() and "took too long" not in record.read_text()
    stack.pin("kernels", check={"files": "absent"})
    assert stack.run("verify", "--record", record, "--json", code=1).reason == "no-proof"
    stack.pin("kernels", check={})
    said = stack.plan("--profile", "full").err
    assert "may fail: later\n" in said and "later: lacks a feature" in said

    stack.patch("kernels", diff("data.txt", "kernels\n", "changed\n"))
    assert "may fail: kernels\n" in stack.plan().err
    assert stack.run("verify", "--record", record, "--json", code=1).reason == "no-proof"
    write(stack.root / "mine.toml", 'format = 1\nextends = "manifests/toy.toml"\n[components.kernels]\npatches = []')
    assert "may fail" not in stack.plan("--manifest", "mine.toml").err
    record.write_text('[built.kernels]\nday = "soon"')
    assert "warning: manifests/proven/toy.toml:" in stack.plan().err


def test_an_option_that_cmake_never_reads_is_told_and_proves_nothing(stack):
    stack.add("one", build={"options": {"MISSPELT:BOOL": True, "CMAKE_INSTALL_MESSAGE": "NEVER"}})
    pin_archives(stack)
    assert "one does not use MISSPELT\n" in stack.build().err
    assert stack.run("verify", "--record", "record.toml", "--json", code=1).reason == "unused-option"
    assert not (stack.root / "record.toml").exists()
