import random

import pytest
from support.cli import wait_for
from support.stack import snapshot

pytestmark = pytest.mark.services


def test_results_travel_and_wrong_keys_cost_a_warning(chain, s3):
    chain.build("--push")
    other = chain.another("other")
    assert other.build().built == set() and snapshot(other.dist) == snapshot(chain.dist)
    ran = chain.another("stranger").build("aside", env={"AWS_SECRET_ACCESS_KEY": "wrong-secret"})
    assert (
        ran.built == {"aside"}
        and "warning:" in ran.err
        and "wrong-secret" not in ran.err
        and "test-access" not in ran.err
    )


def test_two_machines_push_one_key_with_different_bytes(stack, s3):
    noise = "string(RANDOM noise)\nfile(WRITE ${CMAKE_BINARY_DIR}/data.txt ${noise}${CMAKE_BINARY_DIR})\n"
    stack.add("base", noise + "install(FILES ${CMAKE_BINARY_DIR}/data.txt DESTINATION share/base)")
    machines = [stack.another(name) for name in ("one", "two")]
    for each in machines:
        each.build("--remote-cache", "", "--build-dir", each.root / "alone")
    for running in [each.start("build", "--push") for each in machines]:
        running.wait().expect(0)
    assert machines[0].text("base") != machines[1].text("base")
    assert stack.build().built == set()
    assert snapshot(stack.dist) in [snapshot(each.dist) for each in machines]


def test_the_server_stops_in_the_middle_of_an_upload(stack, s3):
    stack.add("large", files={"data.txt": random.Random(0).randbytes(150 << 20)})
    running = stack.start("build", "--push", "--remote-timeout", "3")
    wait_for(s3.is_receiving_parts)
    s3.close()
    assert "not pushed to the remote cache: large" in running.wait().expect(1).err
    s3.start()
    other = stack.another("other")
    assert other.build("--push").built == {"large"}
    assert snapshot(other.dist) == snapshot(stack.dist)
    assert stack.another("third").build().built == set()
