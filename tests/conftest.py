import contextlib
import os
import subprocess
import time
from hashlib import sha256
from pathlib import Path

import pytest
from support import executed_lines
from support.server import Server
from support.stack import Stack
from support.storing import open_store

# readline exports this to the workers of pytest, and rockbuild would then wrap the messages that tests search.
os.environ.pop("COLUMNS", None)


@pytest.fixture(autouse=True)
def _record_lines(request):
    """For ci/mutants.py, write a file with the test's name, the lines that it executes, and its seconds."""
    folder = os.environ.get("ROCKBUILD_TEST_LINES")
    if not folder:
        yield
        return
    file = Path(folder, sha256(request.node.nodeid.encode()).hexdigest())
    file.write_text(f"{request.node.nodeid}\n")
    started = time.monotonic()
    executed_lines.start(str(file))
    yield
    executed_lines.stop()
    file.with_suffix(".seconds").write_text(str(time.monotonic() - started))


@pytest.fixture
def stack(tmp_path):
    return Stack(tmp_path)


@pytest.fixture(scope="session")
def cache_with_build_root(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("build-root"))
    stack.environment = os.environ | stack.environment | {"ROCKBUILD_HOST": None, "ROCKBUILD_SNAPSHOT_URL": None}
    stack.add("first")
    if "sandbox," not in stack.run("doctor", "--json").json["checks"]["mode"]["text"]:
        pytest.skip("this machine has no user namespaces")
    stack.run("fetch")
    stack.build()
    return stack.cache


@pytest.fixture(params=["host", pytest.param("sandbox", marks=pytest.mark.real)])
def either(request, stack):
    """A stack with the compiler cache on: with --host, and under `ci/test --real` in the sandbox."""
    stack.environment |= {"ROCKBUILD_COMPILER_CACHE": "1", "ROCKBUILD_OFFLINE": "1"}
    if request.param == "sandbox":
        subprocess.run(["cp", "-al", request.getfixturevalue("cache_with_build_root"), stack.cache], check=True)
        stack.environment |= {"ROCKBUILD_HOST": None, "ROCKBUILD_REQUIRE_SANDBOX": "1"}
    return stack


@pytest.fixture
def chain(stack):
    """top holds middle's text, which holds base's; aside stands alone."""
    stack.add("base")
    stack.add_user("middle", "base")
    stack.add_user("top", "middle")
    stack.add("aside")
    return stack


@pytest.fixture
def server():
    with contextlib.closing(Server()) as running:
        yield running


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(open_store(tmp_path / "cache")) as opened:
        yield opened


def pytest_collection_modifyitems(items):
    """The real core first, so that every worker waits while it is built, and none slows that down."""
    items.sort(key=lambda item: "core" not in item.fixturenames)
