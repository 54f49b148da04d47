import contextlib

import pytest
from support.server import Server
from support.stack import Stack


@pytest.fixture
def stack(tmp_path):
    return Stack(tmp_path)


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
