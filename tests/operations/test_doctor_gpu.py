"""`doctor` on made-up machines, whose /sys and /dev are laid out as the kernel's amdkfd lays them out."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.stack import diff, write

from rockbuild.model.gpu_driver_faults import driver_faults
from rockbuild.model.release import load_release
from rockbuild.model.targets import gpu_table

GFX1100, GFX1036, GFX1151, GFX90A, GFX803 = 110000, 100306, 110501, 90010, 80003


class Machine:
    def __init__(self, stack):
        self.stack, self.root, self.count = stack, stack.root / "machine", 0
        self.nodes = self.root / "sys/class/kfd/kfd/topology/nodes"
        stack.environment["ROCKBUILD_SYSTEM_ROOT"] = str(self.root)
        write(self.root / "proc/meminfo", f"MemTotal: {1 << 26} kB\nMemAvailable: {1 << 26} kB\n")
        write(
            self.root / "usr/share/libdrm/amdgpu.ids",
            "744C,\tCC,\tAMD Radeon RX 7900 XT\n744C,\tC8,\tAMD Radeon RX 7900 XTX\n",
        )
        self.boot("6.18.4-arch1-1")

    def boot(self, linux):
        write(self.root / "proc/sys/kernel/osrelease", f"{linux}\n")

    def add_card(self, bus, driver, device=0x744C):
        folder = self.root / f"sys/bus/pci/devices/0000:{bus:02x}:00.0"
        for name, value in {"vendor": 0x1002, "class": 0x030000, "device": device, "revision": 0xC8}.items():
            write(folder / name, f"{value:#x}\n")
        for name, value in {"vendor": 0x1002, "class": 0x040300}.items():  # its sound card
            write(folder.with_suffix(".1") / name, f"{value:#x}\n")
        if driver:
            (folder / "driver").symlink_to(f"../../drivers/{driver}")
        return folder

    def add_gpu(self, version, link_flags=1, **more):
        """Return the GPU's PCI folder."""
        self.count += 1
        bus, minor = 0xC0 + self.count, 127 + self.count
        (self.root / "sys/module/amdgpu").mkdir(parents=True, exist_ok=True)
        write(self.root / "dev/kfd", "")
        write(self.root / f"dev/dri/renderD{minor}", "")
        write(self.nodes / "0/properties", "cpu_cores_count 16\nsimd_count 0\ngfx_target_version 0\n")
        properties = {
            "simd_count": 4,
            "gfx_target_version": version,
            "location_id": bus << 8,
            "drm_render_minor": minor,
        }
        text = "".join(f"{name} {value}\n" for name, value in (properties | more).items())
        write(self.nodes / f"{self.count}/properties", text)
        write(self.nodes / f"{self.count}/io_links/0/properties", f"type 2\nnode_to 0\nflags {link_flags}\n")
        return self.add_card(bus, "amdgpu", 0x744C if version == GFX1100 else 0x164E)

    def doctor(self, targets="gfx1100", code=0, **variables):
        arguments = ["--targets", targets] if targets else []
        return self.stack.run("doctor", "--gpu", "--json", *arguments, code=code, env=variables).json["checks"]


@pytest.fixture
def machine(stack):
    stack.add_gpu("kernels")
    return Machine(stack)


def having(status, checks):
    return {subject for subject, each in checks.items() if each["status"] == status}


def test_a_build_machine_needs_no_gpu(machine):
    printed = machine.stack.run("doctor").out
    assert "warning  there is no /dev/kfd" in printed and "hint: building needs no GPU" in printed
    assert machine.stack.run("doctor", "--gpu", "--json", code=1).reason == "no-gpu"
    machine.stack.run("doctor", "--launcher", "srun")
    machine.stack.run("doctor", "--launcher", "srun", "--gpu", code=1)


def test_a_sound_machine(machine):
    machine.add_gpu(GFX1100)
    checks = machine.doctor("gfx11-generic")
    assert checks["driver"]["text"] == "amdgpu on Linux 6.18.4-arch1-1"
    assert checks["gpu 0"]["text"] == (
        "AMD Radeon RX 7900 XTX at 0000:c1:00.0, gfx1100: the planned build covers it with gfx11-generic"
    )
    assert having("ok", checks) == checks.keys()
    assert "--targets gfx1100" in machine.doctor(None)["gpu 0"]["text"]


def test_a_driver_that_is_not_loaded_or_not_passed_on(machine):
    machine.add_card(3, None)
    assert "modprobe amdgpu" in machine.doctor(code=1)["driver"]["hint"]
    machine.add_gpu(GFX1100)
    (machine.root / "dev/kfd").unlink()
    assert "--device /dev/kfd" in machine.doctor(code=1)["driver"]["hint"]


def test_cards_that_the_driver_does_not_offer(machine):
    machine.add_gpu(GFX1100)
    machine.add_card(3, "vfio-pci")
    machine.add_card(4, "amdgpu")
    checks = machine.doctor()
    assert having("warning", checks) == {"pci 0000:03:00.0", "pci 0000:04:00.0"}
    assert "vfio-pci" in checks["pci 0000:03:00.0"]["text"] and "atomics" in checks["pci 0000:04:00.0"]["hint"]


def test_the_partitions_of_a_card_have_its_name(machine):
    machine.add_gpu(GFX1100)
    shutil.rmtree(machine.add_gpu(GFX1100, location_id=0xC101))
    assert "7900 XTX at 0000:c1:00.0" in machine.doctor()["gpu 1"]["text"]


def test_a_gpu_without_its_render_node_is_not_counted(machine):
    machine.add_gpu(GFX1036)
    machine.add_gpu(GFX1100)
    (machine.root / "dev/dri/renderD128").unlink()
    checks = machine.doctor(ROCR_VISIBLE_DEVICES="0")
    assert "gfx1100" in checks["gpu 0"]["text"] and "--device /dev/dri" in checks["node 1 access"]["hint"]


@pytest.mark.parametrize(
    ("closed", "code", "said"),
    [
        ("dev/kfd", 1, "/dev/kfd: Permission denied"),
        ("dev/dri/renderD129", 1, "renderD129: Permission denied, which stops ROCm from using any GPU"),
        ("sys/class/kfd/kfd/topology/nodes/2/properties", 0, "a cgroup keeps 1 of the machine's GPUs"),
    ],
)
def test_files_that_cannot_be_opened(machine, closed, code, said):
    machine.add_gpu(GFX1100)
    machine.add_gpu(GFX1036)
    (machine.root / closed).chmod(0)
    command = [Path(sys.executable).with_name("rockbuild"), "doctor", "--gpu", "--targets", "gfx1100"]
    if os.geteuid() == 0:  # root can open any file until it gives that up
        command = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all", *command]
    ran = subprocess.run(command, cwd=machine.stack.root, env=machine.stack.environment, capture_output=True, text=True)
    assert (ran.returncode, said in ran.stdout, "pci 0000" in ran.stdout) == (code, True, False), ran


def test_an_integrated_gpu_outside_the_targets(machine):
    machine.add_gpu(GFX1036)
    assert "--targets gfx1100,gfx1036" in machine.doctor(code=1)["gpu 0"]["hint"]
    machine.add_gpu(GFX1100)
    checks = machine.doctor()
    assert having("warning", checks) == {"gpu 0"} and "ROCR_VISIBLE_DEVICES=1" in checks["gpu 0"]["hint"]


def test_a_built_tree_outranks_the_chosen_targets(machine):
    machine.add_gpu(GFX1100)
    machine.stack.build("--targets", "gfx942")
    assert "the tree does not cover it, since it is for gfx942" in machine.doctor("gfx1100", code=1)["gpu 0"]["text"]
    (machine.stack.dist / "share/rockbuild/stack.json").unlink()
    write(machine.stack.dist / "share/rockbuild/stack.json", "{")
    assert having("warning", machine.doctor("gfx1100")) == {"tree"}


def test_a_gpu_that_is_covered_in_part(machine):
    machine.stack.add_gpu("picky", gpu={"exclude": ["gfx90a"]})
    machine.add_gpu(GFX90A)
    assert "HSA_XNACK=1" in machine.doctor("gfx90a:xnack+")["gpu 0"]["hint"]
    assert "except for picky" in machine.doctor("gfx90a:xnack+,gfx942", HSA_XNACK="1")["gpu 0"]["text"]


def test_gpus_that_no_build_can_cover(machine):
    for version in (GFX803, 190000, 0):
        machine.add_gpu(version)
    checks = machine.doctor(None, code=1)
    assert "older than gfx900" in checks["gpu 0"]["text"] and "newer rockbuild" in checks["gpu 1"]["hint"]
    assert "newer kernel" in checks["gpu 2"]["hint"]


def test_missing_atomics_are_read_from_the_link_to_the_cpu(machine):
    machine.add_gpu(GFX1100, link_flags=0b1101)
    machine.add_gpu(GFX1100, link_flags=0b0011)
    write(machine.nodes / "2/io_links/1/properties", "type 2\nnode_to 1\nflags 13\n")
    checks = machine.doctor()
    assert having("warning", checks) == {"gpu 0 atomics"}
    assert "managed memory silently do nothing" in checks["gpu 0 atomics"]["text"]
    assert "hipHostMallocNonCoherent" in checks["gpu 0 atomics"]["hint"]


@pytest.mark.parametrize(
    ("variables", "failed"),
    [
        ({"ROCR_VISIBLE_DEVICES": "1"}, set()),
        ({"ROCR_VISIBLE_DEVICES": "gpu-00000000000000ab"}, set()),
        ({"ROCR_VISIBLE_DEVICES": "2,1"}, {"ROCR_VISIBLE_DEVICES"}),
        ({"ROCR_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "0"}, {"ROCR_VISIBLE_DEVICES"}),
        ({"HIP_VISIBLE_DEVICES": ""}, {"HIP_VISIBLE_DEVICES"}),
        ({"CUDA_VISIBLE_DEVICES": ""}, {"CUDA_VISIBLE_DEVICES"}),
        ({"HIP_VISIBLE_DEVICES": "0"}, {"gpu 0", "HIP_VISIBLE_DEVICES"}),
        ({"ROCR_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "1"}, {"CUDA_VISIBLE_DEVICES"}),
        ({"HIP_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "-1", "GPU_DEVICE_ORDINAL": "0"}, set()),
        ({"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}, {"gpu 0", "gpu 1"}),
        ({"HSA_OVERRIDE_GFX_VERSION_1": "gfx1030"}, {"gpu 0", "HSA_OVERRIDE_GFX_VERSION_1"}),
    ],
)
def test_variables_that_hide_or_disguise(machine, variables, failed):
    machine.add_gpu(GFX1036)
    machine.add_gpu(GFX1100, unique_id=0xAB)
    assert having("failed", machine.doctor(code=1 if failed else 0, **variables)) == failed


@pytest.mark.parametrize(
    ("variables", "setting"),
    [
        ({"HIP_VISIBLE_DEVICES": "0,1"}, "HIP_VISIBLE_DEVICES=1"),
        ({"ROCR_VISIBLE_DEVICES": "1,0"}, "ROCR_VISIBLE_DEVICES=1"),
        ({"ROCR_VISIBLE_DEVICES": "1,0", "CUDA_VISIBLE_DEVICES": "0,1"}, "CUDA_VISIBLE_DEVICES=0"),
        ({"GPU_DEVICE_ORDINAL": "0,1"}, "HIP_VISIBLE_DEVICES=1"),
    ],
)
def test_following_the_hint_to_hide_a_gpu_leaves_no_warning(machine, variables, setting):
    machine.add_gpu(GFX1036)
    machine.add_gpu(GFX1100)
    assert machine.doctor(**variables)["gpu 0"]["hint"].endswith(f"set {setting}")
    name, value = setting.split("=")
    assert not having("warning", machine.doctor(**variables | {name: value}))


def test_two_variables_are_explained_by_the_renumbering(machine):
    machine.add_gpu(GFX1036)
    machine.add_gpu(GFX1100)
    finding = machine.doctor(code=1, ROCR_VISIBLE_DEVICES="1", HIP_VISIBLE_DEVICES="1")["HIP_VISIBLE_DEVICES"]
    assert "counts only the GPUs that ROCR_VISIBLE_DEVICES leaves, so 0 is gpu 1" in finding["text"]


def test_a_disguise_that_works_is_still_a_warning(machine):
    machine.add_gpu(GFX1036)
    checks = machine.doctor("gfx1030", HSA_OVERRIDE_GFX_VERSION="10.3.0")
    assert "gfx1036 posing as gfx1030" in checks["gpu 0"]["text"] and having("warning", checks) == {"gpu 0 override"}


def test_strix_halo_on_an_old_kernel(machine):
    machine.boot("6.9.12-generic")
    machine.add_gpu(GFX1151)
    machine.add_gpu(GFX1151, cwsr_size=4096)  # as under a kernel with the backport
    machine.add_gpu(GFX1100)
    checks = machine.doctor("gfx1100,gfx1151")
    assert having("warning", checks) == {"gpu 0 kernel"} and "6.18.4" in checks["gpu 0 kernel"]["hint"]


def test_strix_halo_on_a_new_kernel_needs_the_patched_runtime(machine):
    stack = machine.stack
    machine.add_gpu(GFX1151)
    stack.add("rocr", build={"system": "copy"})
    assert having("failed", machine.doctor("gfx1151", code=1)) == {"gpu 0 kernel"}
    stack.build("rocr", "--targets", "gfx1151")
    name = "rocr/0007-save-area-sizes-from-driver.patch"
    write(stack.root / "patches" / name, diff("data.txt", "rocr\n", "mended\n"))
    stack.pin("rocr", patches=[name])
    machine.doctor("gfx1151", code=1)
    stack.build("rocr")
    assert not having("warning", machine.doctor("gfx1151"))


def test_broken_firmware(machine):
    version = machine.add_gpu(GFX1151) / "fw_version/mes_fw_version"
    write(version, "0x00000083\n")
    assert having("failed", machine.doctor("gfx1151", code=1)) == {"gpu 0 firmware"}
    write(version, "0x00000080\n")
    machine.doctor("gfx1151")


def test_the_known_faults_name_real_targets_and_patches_of_the_default_release():
    release = load_release("rocm-6.4-llvm22")
    for fault in driver_faults():
        assert set(fault.targets) <= gpu_table().processors.keys()
        if patch := fault.unless_patch:
            assert any(name.endswith(patch["name"]) for name in release.component(patch["component"]).pin.patches)
