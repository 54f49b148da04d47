"""Packages in the hands of apt, rpm and skopeo, each in a root of its own."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.stack import Stack, sha256, snapshot, write

pytestmark = pytest.mark.real

FRESH_ROOT = Path(__file__).parents[1] / "support/fresh-root"
NIGHTLY, RELEASE = "1.1a20260102", "1.1"
LIBRARY = """
    add_library(gpu SHARED gpu.c)
    set_target_properties(gpu PROPERTIES VERSION 6.4 SOVERSION 6)
    install(TARGETS gpu)
    install(FILES gpu.h DESTINATION include)
    install(FILES data.txt DESTINATION libexec RENAME tool.py)
"""
LIBRARY_FILES = {"gpu.c": "int gpu(void) { return 7; }", "gpu.h": "int gpu(void);"}
APP = '#include <stdio.h>\nint gpu(void);\nint main(void) { printf("%d", gpu()); }'
# It stands for the packages of a distribution, so that rpm checks every dependency.
DISTRIBUTION = """
Name: distribution
Version: 1
Release: 1
Summary: distribution
License: MIT
Provides: /bin/sh /usr/sbin/update-alternatives gcc-c++ glibc libc.so.6()(64bit)
%description
%files
"""


def output(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


@pytest.fixture(scope="module")
def namespaces():
    if subprocess.run(["unshare", "--map-root-user", "--mount", "--net", "true"]).returncode:
        pytest.skip("this machine has no user namespaces")


@pytest.fixture(scope="module")
def versions(tmp_path_factory, namespaces):
    """A folder with the packages of a nightly and of the release after it, and a program that has no run path."""
    if not shutil.which("apt-get"):
        pytest.skip("the root borrows a Debian host's programs")
    stack = Stack(tmp_path_factory.mktemp("versions"))
    stack.add("gpu", LIBRARY, languages="C", files=LIBRARY_FILES)
    stack.add_gpu("kernels")
    stack.build("--targets", "gfx942")
    folder = stack.root / "packages"
    for name, version, options in (
        (NIGHTLY, NIGHTLY, ()),
        (RELEASE, RELEASE, ()),
        (f"fixed{NIGHTLY}", NIGHTLY, ("--prefix", "/opt/acme")),
        (f"fixed{RELEASE}", RELEASE, ("--prefix", "/opt/acme")),
    ):
        formats = ("--format", "deb", "--format", "rpm")
        stack.run("package", *formats, "--package-version", version, *options, "-o", folder / name)
        index = [
            f"{output('dpkg-deb', '-f', deb)}Filename: ./{deb.name}\n"
            f"Size: {deb.stat().st_size}\nSHA256: {sha256(deb.read_bytes())}\n"
            for deb in (folder / name).glob("*.deb")
        ]
        write(folder / name / "Packages", "\n".join(index))
    output("gcc", write(stack.root / "app.c", APP), "-L", stack.dist / "lib", "-lgpu", "-o", folder / "app")
    return folder


class Root:
    def __init__(self, folder, versions):
        self.folder = folder
        shutil.copytree(versions, folder / "packages")
        self.run("ldconfig")
        self.at_first = self.files()

    def run(self, script):
        return output(FRESH_ROOT, self.folder, "sh", "-ec", script)

    def files(self):
        paths = {f"{top}/{path}" for top in ("etc", "opt", "usr") for path in snapshot(self.folder / top)}
        return {path for path in paths if not path.startswith(("etc/apt/", "usr/share/lintian"))}

    def expect(self, chosen, *others):
        assert self.run("readlink -f /opt/rocm") == f"/opt/rocm-{chosen}\n"
        assert set(os.listdir(self.folder / "opt")) == {"rocm", *(f"rocm-{each}" for each in (chosen, *others))}
        assert self.run("/packages/app") == "7"
        assert self.run("ldconfig -p | grep -m1 libgpu.so.6").endswith("=> /opt/rocm/lib/libgpu.so.6\n")
        write(self.folder / f"opt/rocm-{chosen}/libexec/__pycache__/tool.cpython-311.pyc", "as Python leaves it")

    def expect_nothing(self):
        assert self.files() == self.at_first
        assert "libgpu" not in self.run("ldconfig -p")


def test_apt_installs_upgrades_and_removes(versions, tmp_path):
    root = Root(tmp_path, versions)

    def offer(version):
        root.run(f"echo 'deb [trusted=yes] file:/packages/{version} ./' > /etc/apt/sources.list; apt-get update")

    offer(NIGHTLY)
    root.run("apt-get install -y rocm-runtime-gfx942")
    root.expect(NIGHTLY)
    offer(RELEASE)
    root.run("apt-get dist-upgrade -y")
    root.expect(RELEASE, NIGHTLY)
    root.run("apt-get autoremove -y")
    root.expect(RELEASE)

    offer(NIGHTLY)
    root.run(f"apt-get install -y rocm-runtime{NIGHTLY}-gfx942")
    root.expect(RELEASE, NIGHTLY)
    root.run("apt-get autoremove -y rocm-runtime-gfx942")
    root.expect(NIGHTLY)
    root.run(f"apt-get autoremove -y rocm-runtime{NIGHTLY}-gfx942")
    root.expect_nothing()


def test_a_version_replaces_another_that_has_the_same_prefix(versions, tmp_path):
    root = Root(tmp_path, versions)
    for version, command in ((NIGHTLY, "install -y rocm-gfx942"), (RELEASE, "dist-upgrade -y")):
        root.run(f"echo 'deb [trusted=yes] file:/packages/fixed{version} ./' > /etc/apt/sources.list; apt-get update")
        root.run(f"apt-get {command}")
        assert root.run("dpkg -S /opt/acme/lib/libgpu.so.6").startswith(f"rocm{version}-gpu:")
        assert root.run("/packages/app") == "7"
    conflicts = output("rpm", "-qp", "--conflicts", *(versions / f"fixed{RELEASE}").glob("*-gpu-1*.rpm"))
    assert conflicts.splitlines() == [f"rocm-in-opt-acme < {RELEASE}", f"rocm-in-opt-acme > {RELEASE}"]


def test_rpm_installs_upgrades_and_removes(versions, tmp_path):
    root = Root(tmp_path / "root", versions)
    spec = write(tmp_path / "distribution.spec", DISTRIBUTION)
    output("rpmbuild", "-bb", "--quiet", "-D", f"_topdir {tmp_path}", "-D", f"_rpmdir {root.folder}/tmp", spec, env={
        "PATH": os.environ["PATH"], "HOME": str(tmp_path)})  # fmt: skip
    root.run(f"rpm -i /tmp/*/distribution*.rpm /packages/{NIGHTLY}/*.rpm")
    root.expect(NIGHTLY)
    root.run(f"rpm -U /packages/{RELEASE}/*.rpm")
    root.expect(RELEASE, NIGHTLY)
    assert root.run("rpm -q --qf %{VERSION} rocm-gfx942") == RELEASE
    root.run(f"rpm -e $(rpm -qp --qf '%{{NAME}} ' /packages/{RELEASE}/*.rpm)")
    root.expect(NIGHTLY)
    root.run("rpm -e $(rpm -qa 'rocm*')")
    root.expect_nothing()


def test_a_link_of_the_administrators_stays(versions, tmp_path):
    root = Root(tmp_path, versions)
    root.run(f"mkdir /opt/mine; ln -s mine /opt/rocm; dpkg -i /packages/{RELEASE}/*-common-*.deb")
    root.run(f"dpkg -r rocm{RELEASE}-common-gfx942")
    assert os.readlink(tmp_path / "opt/rocm") == "mine"


def test_the_runtime_image_works_and_shares_layers_between_targets(stack, cache_with_build_root, namespaces):
    subprocess.run(["cp", "-al", cache_with_build_root, stack.cache], check=True)
    stack.environment = os.environ | stack.environment | {"ROCKBUILD_HOST": None, "ROCKBUILD_SNAPSHOT_URL": None}
    stack.add_library("gpu", "7")
    stack.add_gpu("kernels")
    layers = []
    for target in ("gfx942", "gfx1100"):
        stack.build("--targets", target)
        stack.run("package", "--format", "oci", "--contents", "runtime", "--output", target, umask=0o077)
        image = stack.root / f"{target}/rocm-1.0-{target}-runtime.oci.tar"
        layers.append(json.loads(output("skopeo", "inspect", f"oci-archive:{image}"))["Layers"])
    assert len(layers[0]) == 3 and layers[0][:-1] == layers[1][:-1] and layers[0][-1] != layers[1][-1]

    # skopeo checks each digest as it copies, and with Docker's format also those of the uncompressed layers.
    output("skopeo", "--insecure-policy", "copy", "-q", f"docker-archive:{image}", f"dir:{stack.root}/docker")
    output("skopeo", "--insecure-policy", "copy", "-q", f"oci-archive:{image}", f"dir:{stack.root}/copy")
    (stack.root / "root").mkdir()
    for digest in layers[1]:
        output("tar", "-xpf", stack.root / "copy" / digest.removeprefix("sha256:"), "-C", stack.root / "root")
    variables = json.loads(output("skopeo", "inspect", f"oci-archive:{image}"))["Env"]
    enter = ["unshare", "--map-root-user", "--net", "--root", stack.root / "root", "/usr/bin/env", "-i", *variables]
    assert output(*enter, "bash", "-c", "test -k /tmp && test -f /opt/rocm/lib/kernels.co && gpu-tool") == "7"
