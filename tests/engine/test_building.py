"""What is built, what is cached, and what ends up in the tree."""

import json
import os
import shutil

import pytest
from support.stack import INSTALL_TEXT, diff, snapshot, write


def test_builds_then_builds_nothing(chain):
    assert set(chain.plan().statuses.values()) == {"pending"}
    assert not chain.cache.exists() and not (chain.root / "build").exists()
    first = chain.run("--json")
    assert first.json["ok"] and first.json["dist"] == str(chain.dist)
    assert first.built == {"base", "middle", "top", "aside"}
    assert chain.text("top") == "base\nmiddle\ntop\n"
    assert (chain.dist / ".info/version").read_text() == "1.0\n"
    assert json.loads((chain.dist / "share/rockbuild/stack.json").read_text())["files"]["share/top/data.txt"] == "top"
    assert set(chain.build().statuses.values()) == set(chain.plan().statuses.values()) == {"cached"}

    assert not chain.build("--build-dir", "other").built
    assert snapshot(chain.root / "other/dist/rocm") == snapshot(chain.dist)


def test_a_change_reaches_dependents_and_stops_where_the_output_is_the_same(chain):
    chain.build()
    write(chain.source("base") / "data.txt", "edited\n")
    assert chain.plan().statuses == {"aside": "cached", "base": "pending", "middle": "pending", "top": "pending"}
    assert chain.build().built == {"base", "middle", "top"}
    assert chain.text("top").startswith("edited")

    text = (chain.source("base") / "CMakeLists.txt").read_text()
    chain.patch("base", diff("CMakeLists.txt", text, text + "# a comment\n"))
    assert chain.build().built == {"base"}


def test_an_indirect_dependency_enters_the_key(stack):
    stack.add("base")
    stack.add("middle", depends=["base"])
    stack.add_user("top", "base", depends=["middle"])
    stack.build()
    write(stack.source("base") / "data.txt", "edited\n")
    stack.build()
    assert stack.text("top") == "edited\ntop\n"


@pytest.mark.parametrize("path", ["kernels/deep/a.hip", "tools/generate.py", "logic/gfx942/b.yaml"])
def test_any_edit_is_seen_even_with_the_same_size_and_time(stack, path):
    stack.add("one", files={path: "old"})
    stack.build()
    stack.build()
    file = stack.source("one") / path
    before = file.stat()
    file.write_text("new")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert stack.build().built == {"one"}


def test_only_named_components_and_their_needs_are_built_and_the_rest_is_kept(chain):
    assert chain.build("middle").built == {"base", "middle"}
    chain.build("aside")
    assert {path.name for path in (chain.dist / "share").iterdir()} == {"base", "middle", "aside", "rockbuild"}
    write(chain.source("base") / "data.txt", "edited\n")
    assert "removed from the ROCm tree: middle" in chain.build("base").err
    assert not (chain.dist / "share/middle").exists() and (chain.dist / "share/aside").exists()


def test_building_a_smaller_profile_says_what_it_removes(chain):
    chain.document["profiles"] = {"default": ["base"]}
    chain.save()
    chain.build("middle")
    warning = "removes these from the ROCm tree: middle\n"
    assert warning in chain.plan().err and warning in chain.build().err
    assert not (chain.dist / "share/middle").exists() and "removes" not in chain.build().err


def test_a_failed_build_says_that_the_tree_is_unchanged(chain):
    chain.build()
    before = snapshot(chain.dist)
    write(chain.source("base") / "data.txt", "edited\n")
    chain.add("aside", "message(FATAL_ERROR no)")
    said = chain.build("base", "aside", "--keep-going", code=1).err
    assert "the ROCm tree is unchanged" in said and "removed from the ROCm tree" not in said
    assert snapshot(chain.dist) == before


def test_build_dependencies_and_removed_files_stay_out_of_the_tree(stack):
    stack.add("tool")
    stack.add_user("one", "tool", build_depends=["tool"])
    stack.document["profiles"] = {"default": ["one"], "other": ["tool"]}
    stack.save()
    stack.build()
    assert stack.text("one") == "tool\none\n" and not (stack.dist / "share/tool").exists()
    stack.build("--profile", "other")
    assert not (stack.dist / "share/one").exists()


def test_overrides_are_remembered_and_stay_text(chain):
    value = """a b;"c" 'd' $(touch pwned) ${X} \\ é """
    chain.build("middle", "--set", f"MIDDLE.EXTRA={value}")
    assert chain.text("middle") == f"base\nmiddle\n{value}"
    assert not chain.build("middle").built
    chain.build("middle", "--unset", "middle.EXTRA")
    assert chain.text("middle") == "base\nmiddle\n"


def test_a_failure_shows_the_first_error_and_keep_going_builds_the_rest(chain):
    chain.add("base", "add_library(x bad.c)", languages="C", files={"bad.c": "int x = missing;\nint y = other;\n"})
    failed = chain.build("--keep-going", code=1)
    assert failed.statuses == {"aside": "built", "base": "failed", "middle": "skipped", "top": "skipped"}
    assert not failed.json["ok"]
    assert "bad.c:1:9: error" in failed.json["errors"][0]["details"][0]
    assert f"log: {chain.root}/build/logs/base.log" in failed.err and "hint:" in failed.err
    assert "undeclared" in chain.run("log", "base").out


def test_a_failed_build_leaves_the_working_tree(chain):
    chain.build()
    before = snapshot(chain.dist)
    chain.add("middle", 'message(FATAL_ERROR "no")')
    chain.build("-k", code=1)
    assert snapshot(chain.dist) == before


def test_two_components_with_different_bytes_at_one_path(stack):
    for name in ("one", "two"):
        stack.add(name, INSTALL_TEXT.format(name="common"))
    assert "one and two both install share/common/data.txt" in stack.build(code=1).err
    write(stack.source("two") / "data.txt", "one\n")
    stack.build()


def test_an_edited_tree_is_noticed_restored_and_cannot_damage_the_store(chain):
    chain.build()
    before = snapshot(chain.dist)
    with (chain.dist / "share/top/data.txt").open("r+") as file:
        file.write("X")
    write(chain.dist / "stray", "x")
    shutil.rmtree(chain.dist / "share/aside")
    complaints = chain.run("verify", code=1).err
    assert "share/top/data.txt differs" in complaints and "share/aside/data.txt is missing" in complaints
    assert not chain.build().built
    assert snapshot(chain.dist) == before


@pytest.mark.parametrize("path", [".", "share/top", "share/top/data.txt"])
def test_a_changed_mode_in_the_tree_is_restored(stack, path):
    stack.add("top")
    for _ in range(2):  # the second leaves the stamp for a quick answer
        stack.build()
    before = (stack.dist / path).stat().st_mode
    (stack.dist / path).chmod(0o700)
    stack.build()
    assert (stack.dist / path).stat().st_mode == before


@pytest.mark.parametrize("damage", ["delete", "truncate", "flip"])
def test_a_damaged_store_file_never_reaches_a_good_tree(stack, damage):
    stack.add("base")
    stack.add_user("one", "base")
    stack.build()
    (stored,) = [path for path in stack.cache.glob("*/objects/*/*") if path.read_bytes() == b"base\none\n"]
    before = stored.stat()
    stored.unlink()
    if damage != "delete":
        stored.write_bytes(b"base\nonE\n" if damage == "flip" else b"")
        os.utime(stored, ns=(before.st_atime_ns, before.st_mtime_ns))
    shutil.rmtree(stack.root / "build")
    assert stack.build().built == {"one"}
    assert stack.text("one") == "base\none\n"


def test_folders_that_are_not_ours_are_never_removed(stack):
    stack.add("one")
    for place in ("build/dist/rocm/mine", "other/work/mine"):
        mine = write(stack.root / place, "mine")
        folder = place.partition("/")[0]
        assert stack.build("--build-dir", folder, code=2).reason == "foreign-folder"
        stack.start("clean", "--build-dir", folder).wait()
        assert mine.read_text() == "mine"


def test_clean(stack):
    stack.add("one")
    stack.build()
    mine = write(stack.root / "build/notes.txt", "mine")
    stack.run("clean")
    assert not stack.dist.exists() and mine.exists()
    assert not stack.build().built and stack.text("one")
    stack.run("clean", "one")
    assert stack.build().built == {"one"}
    mine = write(stack.cache / "notes.txt", "mine")
    stack.run("clean", "--cache")
    assert list(stack.cache.iterdir()) == [mine]


def test_settings_come_from_flags_then_variables_then_the_file(stack):
    stack.add_gpu("one")
    write(stack.root / "rockbuild.toml", 'targets = ["gfx900"]\n')

    def targets(*arguments, **options):
        return stack.plan(*arguments, **options).json["components"]["one"]["targets"]

    assert targets() == ["gfx900"]
    assert targets(env={"ROCKBUILD_TARGETS": "gfx906"}) == ["gfx906"]
    assert targets("--targets", "gfx908", env={"ROCKBUILD_TARGETS": "gfx906"}) == ["gfx908"]
    stack.build("--targets", "gfx942")
    forgetful = dict.fromkeys(["ROCKBUILD_MANIFEST", "ROCKBUILD_CACHE_DIR", "ROCKBUILD_HOST"])
    assert stack.plan(env=forgetful).statuses == {"one": "cached"}
    write(stack.root / "rockbuild.toml", 'targets = "gfx90a"\n')
    assert targets() == ["gfx90a"]


def test_a_run_from_another_folder_keeps_what_the_settings_file_gave(stack):
    stack.add_gpu("one")
    write(stack.root / "rockbuild.toml", 'targets = "gfx900"\nmanifest = "manifests/toy.toml"\n')
    del stack.environment["ROCKBUILD_MANIFEST"]
    stack.build("--set", "one.EXTRA=1")
    assert stack.build("--build-dir", "../build", "-k", cwd=stack.root / "src").statuses == {"one": "cached"}
    assert stack.build().statuses == {"one": "cached"}
    write(stack.root / "rockbuild.toml", 'targets = "gfx906"\nmanifest = "manifests/toy.toml"\n')
    assert stack.build("--build-dir", "../build", cwd=stack.root / "src").statuses == {"one": "cached"}
    assert stack.build().json["components"]["one"]["targets"] == ["gfx906"]


def test_python_api(chain, monkeypatch):
    import rockbuild

    monkeypatch.chdir(write(chain.root / "rockbuild.toml", "not for the API").parent)
    settings = rockbuild.Settings(
        manifest=str(chain.manifest),
        build_dir=chain.root / "build",
        cache_dir=chain.cache,
        host=True,
        compiler_cache=False,
    )
    assert rockbuild.load(chain.manifest).component("TOP").recipe.depends == ("middle",)
    assert rockbuild.plan(settings, ["base"]).components["base"].status == "pending"
    events = []
    outcome = rockbuild.build(settings, ["base"], listener=events.append)
    assert outcome.ok and outcome.dist == chain.dist and events
    assert rockbuild.plan(settings, "base").components["base"].status == "cached"
    with pytest.raises(rockbuild.UsageError):
        rockbuild.build(settings, ["absent"])


def test_undoing_takes_any_spelling_and_warns_of_a_typo(stack):
    stack.add("base")
    stack.add_user("one", "base", depends=["base"], aliases=["uno"])
    stack.build("--set", "one.EXTRA=more")
    stack.build("--set", "one.extra=other")
    assert stack.text("one") == "base\none\nmore"
    assert "matches none of: one.EXTRA" in stack.plan("--unset", "one.EXTRAS").err
    stack.build("--unset", "UNO.EXTRA")
    assert stack.text("one") == "base\none\n"


def test_a_tilde_in_an_option_is_the_home_folder(stack):
    stack.add("one")
    stack.build("--build-dir=~/build")
    stack.run("report", "--build-dir=~/build", "--output=~/report.html")
    stack.run("verify", "--tree=~nobody-of-this-name/tree", code=1)
    assert (stack.root / "home/report.html").exists() and not (stack.root / "~").exists()


@pytest.mark.parametrize("words", [["run", "--", ""], ["report", "-o", ""], ["plan", "--set", "one.X=\udce9"]])
def test_empty_or_undecodable_arguments_are_wrong_usage(stack, words):
    stack.add("one")
    stack.run(*words, code=2)
