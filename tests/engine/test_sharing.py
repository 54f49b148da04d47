"""The remote cache as a folder and over HTTP, signatures, and collecting the local cache."""

import json
import shutil
import socket

import pytest
from support.cli import wait_for
from support.stack import commit, sha256, snapshot, write

from rockbuild.basics.digests import canonical_json, digest_json
from rockbuild.basics.zstd import zstd


@pytest.fixture
def pushed(chain):
    chain.remote = chain.root / "remote"
    chain.build("--remote-cache", chain.remote, "--push")
    return chain


def test_another_machine_compiles_nothing_and_then_needs_no_remote(pushed):
    other = pushed.another("other")
    assert set(other.plan("--remote-cache", pushed.remote).statuses.values()) == {"cached"}
    assert other.build("--remote-cache", pushed.remote).built == set()
    assert snapshot(other.dist) == snapshot(pushed.dist)
    assert other.build("--remote-cache", "", "--build-dir", "again").built == set()


def test_only_what_the_tree_needs_is_downloaded_over_http(stack, server):
    stack.add("tool")
    stack.add_user("user", "tool", **{"build-depends": ["tool"]})
    stack.pin("user", source={"git": "../src/user", "commit": commit(stack.source("user"))})
    stack.build("user", "--remote-cache", "remote", "--push")
    shutil.rmtree(stack.source("user"))
    folder = stack.root / "remote"
    server.files = {f"/c/{path.relative_to(folder)}": path for path in folder.rglob("*") if path.is_file()}
    other = stack.another("other")
    assert other.build("user", "--remote-cache", f"{server.url}/c").built == set()
    assert other.text("user") == "tool\nuser\n"
    assert sum("/trees/" in path for path, _ in server.requests) == 1
    # Its source travels too.
    assert other.build("user", "--set", "user.EXTRA=more").built == {"user"}
    assert "only be read" in other.build("--push", code=2).err


def test_it_only_reads_without_push_and_never_takes_a_developers_results(pushed):
    before = snapshot(pushed.remote)
    write(pushed.source("aside") / "data.txt", "changed")
    pushed.build("aside")
    pushed.run("develop", "base", "--source", shutil.copytree(pushed.source("base"), pushed.root / "mine"))
    write(pushed.root / "mine/data.txt", "secret")
    assert pushed.build("top", "--push", code=1).built == {"base", "middle", "top"}
    assert snapshot(pushed.remote) == before


def record_of(stack, name):
    records = (stack.remote / "v1/results").iterdir()
    return next(path for path in records if json.loads(path.read_text())["record"]["document"]["component"] == name)


def pack_of(stack, name):
    return stack.remote / f"v1/trees/{json.loads(record_of(stack, name).read_text())['record']['tree']}.zst"


DAMAGE = {
    "a file": lambda data: zstd.compress(zstd.decompress(data)[:-1] + b"?"),
    "the stream": lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:],
    "cut short": lambda data: data[:-9],
}


@pytest.mark.parametrize("damage", [*DAMAGE, "the record"])
def test_damage_costs_a_warning_and_a_local_build_and_a_push_mends_it(pushed, damage):
    path = record_of(pushed, "middle") if damage == "the record" else pack_of(pushed, "middle")
    path.write_bytes(DAMAGE.get(damage, lambda data: data.replace(b'"tree":"', b'"tree":"0', 1))(path.read_bytes()))
    other = pushed.another("other")
    ran = other.build("--remote-cache", pushed.remote, "--push")
    assert ran.built == {"middle"} and "warning:" in ran.err and "damaged" in ran.err
    assert snapshot(other.dist) == snapshot(pushed.dist)
    assert pushed.another("third").build("--remote-cache", pushed.remote).built == set()


@pytest.mark.parametrize(
    "entries", [{"../escaped": ["link", "x", 0]}, {"a": ["link", "..", 0], "a/escaped": ["link", "x", 0]}]
)
def test_an_entry_cannot_write_outside(pushed, entries):
    listing = canonical_json({"format": 1, "entries": entries})
    write(
        pushed.remote / f"v1/trees/{sha256(listing)}.zst", zstd.compress(len(listing).to_bytes(8, "little") + listing)
    )
    path = record_of(pushed, "aside")
    record = json.loads(path.read_text())["record"] | {"tree": sha256(listing)}
    digest = digest_json([str(path.relative_to(pushed.remote)), record])
    path.write_text(json.dumps({"record": record, "digest": digest, "signature": None}))
    assert pushed.another("other").build("--remote-cache", pushed.remote).built == {"aside"}
    assert not list(pushed.root.rglob("escaped"))


def test_a_damaged_result_is_rebuilt_beside_an_unrelated_failure(pushed):
    pack_of(pushed, "middle").unlink()
    pushed.add("broken", "message(FATAL_ERROR no)")
    other = pushed.another("other")
    ran = other.build("--remote-cache", pushed.remote, "--keep-going", code=1)
    assert ran.built == {"middle"} and len(ran.json["errors"]) == 1 and other.text("middle") == "base\nmiddle\n"


def test_a_denied_key_is_only_a_miss(pushed, server):
    server.files = {f"/{path.relative_to(pushed.remote)}": path for path in pushed.remote.rglob("*") if path.is_file()}
    server.faults = [403]
    assert pushed.another("other").build("aside", "base", "--remote-cache", server.url).built == {"aside"}


def test_only_trusted_keys_are_believed(pushed):
    ours, theirs = (pushed.run("cache", "keygen", f"{name}.key").out.strip() for name in ("ours", "theirs"))
    assert (pushed.root / "ours.key").stat().st_mode & 0o077 == 0

    def built_trusting(machine, key):
        return pushed.another(machine).build("aside", "--remote-cache", pushed.remote, "--trust", key)

    unsigned = built_trusting("one", ours)
    assert unsigned.built == {"aside"} and "no trusted key" in unsigned.err
    signing = ["--remote-cache", pushed.remote, "--push", "--sign-key", pushed.root / "ours.key"]
    assert pushed.another("signer").build("aside", *signing).built == {"aside"}  # it signs only its own work
    assert built_trusting("two", ours).built == set()
    assert built_trusting("three", theirs).built == {"aside"}
    assert pushed.run("cache", "keygen", "--json", "ours.key", code=2).reason == "exists"
    assert pushed.build("--trust", "nonsense", code=2).reason == "bad-key"


def test_a_cache_that_is_down_or_silent_costs_one_warning(chain):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        ran = chain.build("--remote-cache", url, "--remote-timeout", "0.5")
    assert len(ran.built) == 4 and ran.err.count("warning:") == 1
    assert "warning:" in chain.another("other").build("aside", "--remote-cache", url, "--remote-timeout", "0.5").err


def test_credentials_reach_no_output_or_file(stack, server):
    stack.add_script("spy", "import os; print(os.environ)")
    assert "hunter2" not in str(stack.build("--remote-cache", "https://me:hunter2@127.0.0.1/", code=2))
    server.faults = [500] * 9
    secrets = dict.fromkeys(["ROCKBUILD_REMOTE_TOKEN", "AWS_SECRET_ACCESS_KEY"], "hunter2")
    assert "hunter2" not in str(stack.build("--remote-cache", server.url, env=secrets))
    assert [path for path in stack.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_cache_info_verify_and_gc(stack):
    stack.add("base")
    for letter in "abc":
        write(stack.source("base") / "data.txt", letter * 100_000)
        stack.build()
    assert stack.run("cache", "info", "--json").json["results"] == 3
    assert stack.run("cache", "gc", "--json", "--cache-limit", "150K").json["freed"] > 200_000
    info = stack.run("cache", "info", "--json").json
    assert info["results"] == 1 and info["bytes"] <= 150 * 1024
    assert stack.build("--build-dir", "again").built == set()

    stack.run("cache", "verify")
    next(path for path in stack.cache.rglob("objects/*/*") if path.stat().st_size == 100_000).write_text("rotten")
    assert len(stack.run("cache", "verify", "--json", code=1).json["damaged"]) == 1
    stack.run("cache", "verify")


def test_gc_beside_a_build_is_left_to_that_build(stack):
    stack.add("base")
    gate = stack.root / "gate"
    script = f"import os, time\nopen('{gate}.reached', 'w')\nwhile not os.path.exists('{gate}'): time.sleep(0.02)"
    stack.add_script("slow", script, depends=["base"])
    running = stack.start("build")
    wait_for(gate.with_suffix(".reached").exists)
    assert stack.run("cache", "gc", "--json", "--cache-limit", "1K").json["deferred"]
    assert stack.run("clean", "--json", "--cache", "--build-dir", "other", code=1).reason == "busy"
    gate.touch()
    running.wait().expect(0)
    assert (stack.text("base"), stack.text("slow")) == ("base\n", "slow\n")
    assert stack.run("cache", "info", "--json").json["bytes"] <= 1024


def test_simulation_replays_the_graph(stack):
    for name in ("left", "right"):
        stack.add_script(name, "import time; time.sleep(0.3)")
    assert stack.plan("--simulate", "2", code=1).reason == "no-history"
    stack.build()
    simulated = stack.plan("--simulate", "3", "-j1").json["simulation"]
    assert simulated["2"] == simulated["3"] < simulated["1"] <= 2 * simulated["2"]
