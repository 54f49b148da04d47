"""A real S3 server and a real Dask cluster, all on loopback."""

import contextlib

import pytest
from support.services import Dask, S3Server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with contextlib.closing(S3Server(tmp_path_factory.mktemp("s3"))) as running:
        yield running


@pytest.fixture
def s3(s3_server, stack, request):
    """Gives the stack the server's address and keys, and a prefix of its own."""
    s3_server.start()
    prefix = "".join(filter(str.isalnum, request.node.name))
    stack.environment |= s3_server.environment | {"ROCKBUILD_REMOTE_CACHE": f"s3://cache/{prefix}"}
    return s3_server


@pytest.fixture
def dask(stack):
    with contextlib.closing(Dask(stack)) as running:
        yield running
