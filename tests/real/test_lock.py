"""`lock`, against the Debian mirror that the host's apt is configured with."""

import pytest

from rockbuild.sources.apt import apt_is_usable

pytestmark = [pytest.mark.real, pytest.mark.skipif(not apt_is_usable(), reason="it needs a Debian host")]


def test_a_new_system_package_is_locked_and_reaches_the_build_root(sandboxed):
    script = "import ctypes; ctypes.CDLL('libpopt.so.0')"
    sandboxed.add_script("one", script, **{"system-packages": ["libpopt0"]})
    assert "rockbuild lock" in sandboxed.build("one", code=2).err
    changes = sandboxed.run("lock", "--json").json["changes"]
    assert [line.partition(":")[0] for line in changes if not line.endswith("(absent)")] == ["libpopt0"]
    assert sandboxed.build("one").built == {"one"}
    assert sandboxed.run("lock", "--json").json["changes"] == []

    sandboxed.add_script("one", script, **{"system-packages": ["libpopt00"]})
    assert '"libpopt0"' in sandboxed.run("lock", code=2).err


def test_a_package_pinned_as_a_source_gains_its_dependencies_in_a_build_root(sandboxed):
    script = "import subprocess; subprocess.run(['/usr/lib/llvm-22/bin/FileCheck', '--version'], check=True)"
    sandboxed.add_script("one", script, **{"system-packages": ["llvm-22-tools"]})
    assert "only as a source" in sandboxed.build("one", code=2).err
    sandboxed.run("lock")
    assert sandboxed.build("one").built == {"one"}
