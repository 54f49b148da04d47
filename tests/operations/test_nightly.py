"""`nightly` and `bisect`, over local git repositories."""

import json
import os
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support.nightlies import add_tracked_components, change_upstream, statuses
from support.stack import Stack, commit, diff, git, snapshot, write


@pytest.fixture
def upstream(chain):
    """base and middle share one repository, top has its own, and aside is not built."""
    chain.mono = chain.root / "mono"
    for name in ("base", "middle"):
        shutil.copytree(chain.source(name), chain.mono / name)
        chain.pin(name, source={"git": str(chain.mono), "branch": "main", "subdir": name})
    chain.pin("top", source={"git": "../src/top", "branch": "main"})
    chain.document["profiles"] = {"default": ["top"]}
    chain.save()
    commit(chain.mono)
    commit(chain.source("top"))
    chain.nights = chain.root / "public"
    return chain


def night(stack, day, *options, code=0):
    return stack.run("nightly", "--json", "-o", stack.nights, "--date", f"202601{day:02}", *options, code=code)


def change(repository, path, text, message):
    write(repository / path, text)
    return commit(repository, message)


def index_of(stack):
    return json.loads((stack.nights / "index.json").read_text())


def published(stack):
    return sorted(name for name in os.listdir(stack.nights) if not name.startswith("."))


@pytest.mark.real
def test_three_nights_and_the_bisect_of_the_break(upstream, tmp_path):
    night(upstream, 1)
    change(upstream.mono, "middle/data.txt", "newer\n", "Improve <middle>")
    second = night(upstream, 2)
    folder = upstream.nights / "1.0a20260102"
    assert second.built == {"middle", "top"} and os.readlink(upstream.nights / "latest") == folder.name
    changes = (folder / "changes.txt").read_text()
    assert "Improve <middle>" in changes and "base" not in changes
    subprocess.run(["sha256sum", "--quiet", "--check", "SHA256SUMS"], cwd=folder, check=True)
    subprocess.run(["tar", "-xf", folder / "rocm-1.0a20260102.tar.zst", "-C", tmp_path], check=True)
    upstream.run("verify", "--tree", tmp_path / "rocm-1.0a20260102")

    before = published(upstream)
    assert night(upstream, 3).json["result"] == "unchanged"
    change(upstream.mono, "elsewhere/notes", "", "Touch nothing that is built")
    assert night(upstream, 3).json["result"] == "unchanged"
    assert published(upstream) == before
    assert statuses(index_of(upstream), "20260103") == {"no-targets": "unchanged"}
    assert (
        night(
            upstream,
            3,
            "--compression",
            "gzip",
            "-o",
            shutil.copytree(upstream.nights, tmp_path / "copy", symlinks=True),
        ).json["result"]
        == "published"
    )

    change(upstream.source("top"), "notes", "", "Harmless")
    for number in range(6):
        change(upstream.mono, "base/notes", str(number), "Harmless")
        change(upstream.mono, "middle/notes", str(number), "Harmless")
        if number == 1:
            culprit = change(upstream.mono, "middle/CMakeLists.txt", "message(FATAL_ERROR <broken>)", "Break it")
    failed = night(upstream, 4, code=1)
    assert os.readlink(upstream.nights / "latest") == folder.name
    report = ElementTree.parse(upstream.nights / "1.0a20260104-failed/junit.xml")
    assert "<broken>" in report.find(".//testcase[@name='middle']/failure").text
    assert report.find(".//testcase[@name='top']/skipped") is not None
    index = (upstream.nights / "index.html").read_text()
    assert "1.0a20260102/rocm-1.0a20260102.tar.zst" in index and "<broken>" not in index

    found = upstream.run("bisect", "--json", second.json["lock"], failed.json["lock"], "--", "true").json
    assert (found["component"], found["commit"]) == ("middle", culprit)
    assert found["trials"] <= 7

    # The lock alone repeats a night, though the branches have moved and the manifest is gone.
    other = Stack(tmp_path / "other")
    for inner in ("manifests", "components"):
        shutil.rmtree(upstream.root / inner)
    other.build("--manifest", second.json["lock"])
    assert snapshot(other.dist) == snapshot(tmp_path / "rocm-1.0a20260102")


def test_bisect_asks_the_command_and_honours_skips(upstream):
    good = night(upstream, 1).json["lock"]
    commits = [change(upstream.mono, "base/data.txt", f"{text}\n", text) for text in ("a", "odd", "wrong", "wrong2")]
    bad = night(upstream, 2).json["lock"]
    test = '! grep -q wrong "$ROCM_PATH/share/top/data.txt"'
    assert upstream.run("bisect", "--json", good, bad, "--", "sh", "-c", test).json["commit"] == commits[2]
    skipping = f'grep -q odd "$ROCM_PATH/share/top/data.txt" && exit 125; {test}'
    found = upstream.run("bisect", "--json", good, bad, "--", "sh", "-c", skipping).json
    assert (found["component"], found["commit"], len(found["suspects"])) == ("base", None, 2)
    assert "is not good" in upstream.run("bisect", bad, good, "--", "sh", "-c", test, code=1).err
    assert upstream.run("bisect", "--json", upstream.manifest, bad, code=2).reason == "bad-lock"


def test_bisect_does_not_blame_a_mended_build_failure_for_a_failed_test(upstream):
    good = night(upstream, 1, "base").json["lock"]
    project = (upstream.mono / "base/CMakeLists.txt").read_text()
    change(upstream.mono, "base/notes", "", "Harmless")
    change(upstream.mono, "base/CMakeLists.txt", "typo(", "Make a typo")
    change(upstream.mono, "base/CMakeLists.txt", project, "Mend the typo")
    culprit = change(upstream.mono, "base/data.txt", "wrong\n", "Break the test")
    bad = night(upstream, 2, "base").json["lock"]
    test = '! grep -q wrong "$ROCM_PATH/share/base/data.txt"'
    assert upstream.run("bisect", "--json", good, bad, "--", "sh", "-c", test).json["commit"] == culprit
    assert "give that command after --" in upstream.run("bisect", good, bad, code=1).err
    assert "extra argument" in upstream.run("bisect", good, bad, bad, "--", "true", code=2).err


def test_bisect_blames_a_patch_and_not_the_commits_beside_it(upstream):
    good = night(upstream, 1).json["lock"]
    upstream.patch("base", diff("data.txt", "base\n", "wrong\n"))
    change(upstream.mono, "base/notes", "", "Harmless")
    bad = night(upstream, 2).json["lock"]
    test = '! grep -q wrong "$ROCM_PATH/share/top/data.txt"'
    assert "the patches or recipe of base" in upstream.run("bisect", good, bad, "--", "sh", "-c", test).out


def test_old_nights_expire_but_not_the_latest_nor_anything_else(upstream):
    write(upstream.nights / "0.9a20200101/mine", "")
    night(upstream, 1)
    shutil.copytree(upstream.nights / "1.0a20260101", upstream.nights / "kept")
    git(upstream.source("top"), "commit", "-q", "--amend", "-m", "Rewrite history")
    change(upstream.source("top"), "data.txt", "again\n", "Twice in a day")
    night(upstream, 1)
    assert "rewritten" in (upstream.nights / "latest/changes.txt").read_text()
    change(upstream.source("top"), "CMakeLists.txt", "broken(", "Break it")
    assert night(upstream, 20, "--keep", "5", code=1).json["expired"] == ["1.0a20260101"]
    assert published(upstream) == [
        *("0.9a20200101", "1.0a20260101.post1", "1.0a20260120-failed"),
        *("index.html", "index.json", "install", "kept", "latest"),
    ]


def test_a_date_in_the_future_expires_nothing_early(stack):
    stack.add("base")
    stack.run("nightly")
    write(stack.source("base") / "data.txt", "changed\n")
    ran = stack.run("nightly", "--json", "--date", "29990101")
    assert (ran.json["result"], ran.json["expired"]) == ("published", []) and "is in the future" in ran.err


def test_a_good_night_one_that_fails_its_gate_and_one_without_upstream(upstream, tmp_path):
    gate = ["--", "sh", "-c", '! grep wrong "$ROCM_PATH/share/top/data.txt"']
    good = night(upstream, 1, "-v", "--format", "deb", "--format", "wheel", "top", *gate)
    assert {".deb", ".whl"} <= {path.suffix for path in (upstream.nights / "latest").iterdir()}
    culprit = change(upstream.mono, "base/data.txt", "wrong\n", "Break it")
    bad = night(upstream, 2, *gate, code=1)
    assert bad.reason == "gate" and "wrong" in (upstream.nights / "1.0a20260102-failed/gate.log").read_text()
    assert upstream.run(*shlex.split(bad.json["errors"][0]["hint"].split("`")[1])[1:], code=1).out == "wrong\n"

    upstream.mono.rename(tmp_path / "gone")
    assert night(upstream, 3, *gate, code=1).json["lock"] is None
    for name in ("report.txt", "junit.xml"):
        assert "cannot read" in (upstream.nights / "1.0a20260103-failed" / name).read_text()
    assert os.readlink(upstream.nights / "latest") == "1.0a20260101"

    (tmp_path / "gone").rename(upstream.mono)
    before = snapshot(upstream.nights)
    found = upstream.run("bisect", "--json", good.json["lock"], bad.json["lock"], *gate, cwd=upstream.nights)
    assert found.json["commit"] == culprit and snapshot(upstream.nights) == before


def test_a_night_is_verified_once(upstream):
    write(upstream.root / "toolchain/smoke/count/run.sh", f"echo >> {upstream.root}/runs")
    upstream.pin("top", check={"smoke": "count"})
    night(upstream, 1)
    assert (upstream.root / "runs").read_text() == "\n"


def test_refusals(upstream):
    assert "rockbuild nightly" in upstream.build(code=2).err
    page = write(upstream.nights / "index.html", "mine")
    assert night(upstream, 1, code=2).reason == "foreign-folder" and page.read_text() == "mine"
    page.unlink()
    for name in ("index.json", "latest", "install/no-targets/notes"):
        mine = write(upstream.nights / name, "{}")
        assert night(upstream, 1, code=2).reason == "foreign-folder" and mine.read_text() == "{}"
        mine.unlink()
    for words, reason in {
        "--stage build": "no-night",
        "--stage build --format deb": "usage",
        "--stage build --profile other": "usage",
        "--stage resolve --keep 1": "usage",
        "--stage publish -- true": "usage",
        "--stage resolve --gpu": "usage",
        "--night 1.0": "usage",
        "--family gfx942 --targets gfx90a": "usage",
        "--family gfx942 --family gfx9999": "unknown-target",
    }.items():
        assert upstream.run("nightly", "--json", *words.split(), code=2).reason == reason
    upstream.pin("top", source={"git": "../src/top", "branch": "mian"})
    assert 'did you mean "main"' in night(upstream, 1, code=2).err


def test_each_set_of_targets_has_its_own_nights_from_one_lock(upstream):
    first = night(upstream, 1, "base", "--targets", "gfx1100").json
    change(upstream.mono, "base/data.txt", "newer\n", "Move on")
    assert night(upstream, 1, "--manifest", first["lock"], "--targets", "gfx942").json["previous"] is None
    assert (upstream.root / "build/nightly/dist/rocm/share/base/data.txt").read_text() == "base\n"
    night(upstream, 1, "base", "--targets", "gfx90a", "--", "false", code=1)
    later = night(upstream, 20, "base", "--targets", "gfx942", "--keep", "1").json
    assert later["expired"] == [later["previous"]] == ["1.0a20260101-gfx942"]
    assert {link.name: os.readlink(link) for link in upstream.nights.glob("latest*")} == {
        "latest": "1.0a20260101",
        "latest-gfx1100": "1.0a20260101",
        "latest-gfx942": "1.0a20260120-gfx942",
    }
    assert (upstream.nights / "1.0a20260101-gfx90a-failed").is_dir()
    families = index_of(upstream)["families"]
    assert {label: family["latest"] for label, family in families.items()} == {
        "gfx1100": "1.0a20260101",
        "gfx90a": None,
        "gfx942": "1.0a20260120-gfx942",
    }


def test_a_stage_works_on_the_night_that_was_resolved_last(stack):
    stack.add_gpu("kernels")
    stack.nights = stack.root / "public"
    night(stack, 2, "--stage", "resolve", "--family", "gfx90a")
    last = night(stack, 1, "--stage", "resolve", "--family", "gfx942").json["id"]
    ran = stack.run("nightly", "-o", stack.nights, "--stage", "publish", code=1)
    assert last.partition("-")[0] in ran.out and "latest" not in ran.out.replace(str(stack.root), "")


def test_each_family_has_its_own_status_and_a_job_can_run_again(stack):
    add_tracked_components(stack)
    stack.nights = stack.root / "public"
    families = ["--family", "gfx90a", "--family", "gfx94X-dcgpu"]
    secret = ["--set", "kernels.API_TOKEN=LEAKED"]

    def stage(name, *options, code=0):
        return stack.run("nightly", "--json", "-o", stack.nights, "--stage", name, *options, code=code)

    def latest():
        return [os.readlink(stack.nights / f"latest-{family}") for family in ("gfx90a", "gfx942")]

    first = night(stack, 1, "--stage", "resolve", *families, *secret).json
    assert (list(first["shared"]), list(first["families"])) == (["runtime"], ["gfx90a", "gfx942"])
    assert night(stack, 1, "--stage", "resolve", *families, *secret).json["id"] == first["id"]
    change_upstream(stack, "second", broken_for="gfx942")
    assert stage("build", "--family", "gfx942", *secret).built == {"kernels"}
    # A gate that the first job lacked is not passed over, and a job that is repeated does nothing.
    gate = ["--", "sh", "-c", f"echo >> {stack.root}/runs"]
    for _ in range(2):
        assert stage("build", "--family", "gfx942", *secret, *gate).json["result"] == "built"
    assert (stack.root / "runs").read_text() == "\n"
    assert stage("build", "--family", "gfx90a", code=2).reason == "redacted"
    assert stage("build", "--family", "gfx1100", code=2).reason == "no-night"
    assert stage("publish", "--night", "", code=2).reason == "no-night"
    assert stage("publish", code=1).reason == "family"
    assert "without this test command" in stage("build", "--family", "gfx942", "--", "false", code=2).err
    assert statuses(index_of(stack), "20260101") == {"gfx90a": "failed", "gfx942": "good"}

    night(stack, 2, *families, code=1)
    assert statuses(index_of(stack), "20260102") == {"gfx90a": "good", "gfx942": "failed"}
    assert latest() == ["1.0a20260102-gfx90a", "1.0a20260101-gfx942"]
    assert "Say second" in (stack.nights / index_of(stack)["nightlies"][1]["changes"]).read_text()

    # A job that comes late builds its own night's commits, and does not take `latest` back.
    stage("build", "--night", first["id"], *secret)
    assert (stack.root / "build/nightly/gfx90a/dist/rocm/share/runtime/data.txt").read_text() == "first"
    assert stage("publish", "--night", first["id"]).json["result"] == "published"
    assert statuses(index_of(stack), "20260101") == {"gfx90a": "good", "gfx942": "good"}
    assert latest() == ["1.0a20260102-gfx90a", "1.0a20260101-gfx942"]
    assert [path for path in stack.nights.rglob("*") if path.is_file() and b"LEAKED" in path.read_bytes()] == []

    change(stack.root / "src", "runtime/CMakeLists.txt", "broken(", "Break what all families share")
    assert night(stack, 9, *families, "--keep", "1", code=1).err.count("runtime: failed") == 1
    assert statuses(index_of(stack), "20260109") == {"gfx90a": "failed", "gfx942": "failed"}
    assert [each["folder"] for each in index_of(stack)["nightlies"] if each["status"] == "good"] == latest()
