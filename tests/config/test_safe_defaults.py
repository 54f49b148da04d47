"""Secrets stay in, the sandbox stays on, and --trust holds for what came before it."""

import re

import pytest
from support.stack import commit, sha256, tarball, write

from rockbuild.model.data import TOOLCHAIN


@pytest.mark.parametrize(
    "form",
    ["//HOST/a.tar?token=s3cret", "//HOST/a.tar?a=b c&sig=s3cret", "//me:p@s3cret@HOST/a.tar", "//HOST/a.tar;t=s3cret"],
)
def test_a_token_in_a_url_reaches_the_server_and_nothing_else(either, server, form):
    either.add("one")
    url, data = "http:" + form.replace("HOST", server.url.removeprefix("http://")), tarball(either.source("one"))
    either.pin("one", source={"url": url, "sha256": sha256(data)})
    said = either.build("--online", code=1).err
    server.files[server.requests[0][0]] = data
    said += either.build("--online").err
    either.run("package", "--output", "out", "--compression", "gzip")
    either.run("nightly", "--output", "out/nights")
    either.run("fetch", "--bundle", "out/all.bundle")
    assert "s3cret" not in said and ("s3cret" in server.requests[0][0]) == ("=" in form)
    published = [path for folder in ("out", "build/dist", "build/logs") for path in (either.root / folder).rglob("*")]
    assert [path for path in published if path.is_file() and b"s3cret" in path.read_bytes()] == []


def test_a_lock_keeps_the_query_that_chooses_an_archive(stack, server):
    stack.add("one")
    server.files["/a.tar?ref=v1&token=s3cret"] = server.files["/a.tar?ref=v1"] = data = tarball(stack.source("one"))
    stack.pin("one", source={"url": f"{server.url}/a.tar?ref=v1&token=s3cret", "sha256": sha256(data)})
    stack.build()
    stack.run("package")
    stack.another("other").build("--manifest", *stack.root.glob("build/packages/*.lock"))
    assert server.requests[-1][0] == "/a.tar?ref=v1"


def test_a_lock_cannot_switch_the_sandbox_off(stack):
    stack.add("one", f'file(WRITE {stack.root}/ran "")')
    stack.run("fetch", "--bundle", "all.bundle")
    other, alone = stack.another("other"), {"ROCKBUILD_HOST": None, "ROCKBUILD_MANIFEST": None}
    for option in ("--bundle", "--manifest"):
        assert other.build(option, stack.root / "all.bundle", env=alone, code=2).reason == "lock-needs-host"
    assert not (stack.root / "ran").exists()
    other.build("--bundle", stack.root / "all.bundle", "--host", env=alone)
    assert (stack.root / "ran").exists()


def test_a_lock_cannot_choose_the_program_that_makes_the_sandbox(either):
    text = (TOOLCHAIN / "buildroot.lock").read_text()
    foreign = re.sub(r'(?s)(\[packages."bubblewrap"\].*?sha256 = ")\w+', r"\g<1>" + "0" * 64, text, count=1)
    assert foreign != text
    write(either.root / "toolchain/buildroot.lock", foreign)
    either.add("one")
    assert either.build().built == {"one"}


def test_what_was_fetched_before_trust_is_no_longer_believed(either):
    either.add("one")
    either.add("local")
    either.pin("one", source={"git": "../src/one", "commit": commit(either.source("one"))})
    remote = ["--remote-cache", either.root / "remote"]
    either.build("one", *remote, "--push")
    either.run("clean", "one")
    assert either.build().built == {"local"}
    key = either.run("cache", "keygen", "key").out.strip()
    assert either.run("package", "--json", "--trust", key, code=2).reason == "stale-tree"
    assert either.build("--trust", key).built == {"one"}
    assert either.build("--remote-cache", "").built == set()


def test_what_a_trusted_key_signed_is_believed_only_while_it_is_trusted(stack):
    stack.add("one")
    first, second = (stack.run("cache", "keygen", name).out.strip() for name in ("first", "second"))
    remote = ["--remote-cache", stack.root / "remote"]
    stack.build(*remote, "--push", "--sign-key", "first")
    other = stack.another("other")
    assert other.build(*remote).built == other.build("--trust", first).built == set()
    assert other.build("--remote-cache", "", "--trust", f"{first},{second}").built == set()
    assert other.build("--trust", second).built == {"one"}
