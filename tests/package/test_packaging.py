"""`package` and `install`, with the real dpkg, rpm and pip."""

import json
import os
import shutil
import stat
import subprocess
import sys
import tarfile
from collections import Counter

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from support.stack import Stack, diff, sha256, snapshot, write

ALL_FORMATS = [word for form in ("tar", "deb", "rpm", "wheel") for word in ("--format", form)]
ODD_NAME = "share/notes/100% [odd] * 'name' é"
DOCS = """
    install(FILES data.txt DESTINATION include RENAME notes.h)
    install(FILES data.txt DESTINATION share/doc/notes RENAME LICENSE)
    install(DIRECTORY odd/ DESTINATION share/notes)
    install(DIRECTORY DESTINATION share/notes/empty)
"""
LABEL = "-gfx1100-gfx942.xnack"
VENDOR = "Some %{name} $(Body) <a@localhost>"


def fill(stack):
    stack.add_library("base", "41", license="MIT")
    stack.add_library("top", "base() + 1", needed="base", license="Apache-2.0 WITH LLVM-exception")
    stack.add_gpu("kernels")
    links = {"lib/libalias.so": "libbase.so", "bin/alias": "top-tool"}
    files = {f"odd/{ODD_NAME.rpartition('/')[2]}": "odd"}
    stack.add("notes", DOCS, files=files, depends=["top"], install={"links": links}, summary="a\nDepends: b %(false)")
    stack.patch("notes", diff("data.txt", "notes\n", "the licence\n"))
    return stack


@pytest.fixture(scope="module")
def packaged(tmp_path_factory):
    stack = fill(Stack(tmp_path_factory.mktemp("a b%")))
    stack.build("--targets", "gfx942:xnack+,gfx1100", "--debug-info")
    stack.run("package", *ALL_FORMATS, "--vendor", VENDOR, "--output", "out")
    stack.out = stack.root / "out"
    return stack


def output(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_packaging_again_under_other_conditions_gives_the_same_bytes(packaged):
    conditions = {"TZ": "GMT-14", "LC_ALL": "C"}
    packaged.run("package", *ALL_FORMATS, "--vendor", VENDOR, "-o", "again", "-j1", env=conditions, umask=0o077)
    assert (packaged.root / "again/SHA256SUMS").read_text() == (packaged.out / "SHA256SUMS").read_text()
    checked = output("sha256sum", "--check", "SHA256SUMS", cwd=packaged.out).splitlines()
    assert len(checked) == sum(path.is_file() for path in packaged.out.rglob("*")) - 1


def test_the_tarball_is_the_tree_and_passes_verify(packaged, tmp_path):
    output("tar", "-xf", packaged.out / "rocm-1.0-gfx1100-gfx942.xnack.tar.zst", "-C", tmp_path)
    assert snapshot(tmp_path / "rocm-1.0") == snapshot(packaged.dist)
    packaged.run("verify", "--tree", tmp_path / "rocm-1.0")


@pytest.mark.parametrize(("compression", "suffix"), [("xz", "xz"), ("gzip", "gz")])
def test_split_tarballs_add_up_and_the_neutral_one_ignores_targets(stack, compression, suffix):
    stack.add("base")
    stack.add_gpu("kernels")
    neutral = []
    for target in ("gfx942", "gfx1100"):
        stack.build("--targets", target)
        stack.run("package", "--split", "--compression", compression, "-o", target)
        neutral.append((stack.root / target / f"rocm-1.0-neutral.tar.{suffix}").read_bytes())
    assert neutral[0] == neutral[1]
    with tarfile.open(stack.root / f"gfx1100/rocm-1.0-gfx1100-device.tar.{suffix}") as archive:
        files = {info.name for info in archive if info.isfile()}
    assert files == {"rocm-1.0/lib/kernels.co", "rocm-1.0/share/rockbuild/stack.json"}
    for tarball in (stack.root / "gfx1100").glob(f"*.{suffix}"):
        output("tar", "-xf", tarball, "-C", stack.root)
    assert snapshot(stack.root / "rocm-1.0") == snapshot(stack.dist)


def test_debs_divide_the_tree_and_say_what_they_need(packaged, tmp_path):
    debs = {path.name.partition("_")[0].removeprefix("rocm1.0"): path for path in packaged.out.glob("rocm1.0*.deb")}
    assert {name for name in debs if name.endswith(LABEL)} == {LABEL, f"-common{LABEL}", f"-kernels{LABEL}"}
    debs = {name.removesuffix(LABEL): path for name, path in debs.items()}
    assert set(debs) == {"", "-base", "-kernels", "-notes", "-notes-dev"} | {
        f"-{name}{kind}" for name in ("base", "top") for kind in ("", "-dbgsym")
    } | {"-common"}
    seen = Counter()
    for name, deb in debs.items():
        for folder in (tmp_path / f"one{name}", tmp_path / "all"):
            output("dpkg-deb", "-x", deb, folder)
        seen.update(path for path, (_, content) in snapshot(tmp_path / f"one{name}").items() if content)
    assert set(seen.values()) == {1}
    assert snapshot(tmp_path / "all/opt/rocm-1.0") == snapshot(packaged.dist)
    assert "the licence" in (tmp_path / "all/usr/share/doc/rocm1.0-notes-dev/copyright").read_text()

    def field(name, key):
        return output("dpkg-deb", "-f", debs[name], key).strip()

    assert "rocm1.0-base (= 1.0-1)" in field("-top", "Depends") and "libc6 (>= 2." in field("-top", "Depends")
    assert "rocm1.0-notes-dev" in field("", "Depends") and "dbgsym" not in field("", "Depends")
    assert (field("-kernels", "GPU-Targets"), field("-top", "GPU-Targets")) == ("gfx1100 gfx942:xnack+", "")
    assert field("-notes", "Maintainer") == VENDOR
    assert field("-notes", "Description").startswith("a Depends: b %(false)")


def test_debs_can_be_compressed_as_debians_archive_wants(packaged, tmp_path):
    packaged.run("package", "--format", "deb", "--compression", "xz", "--output", tmp_path / "out")
    assert b"data.tar.xz" in min((tmp_path / "out").glob("*.deb")).read_bytes()


def test_rpms_own_every_path_once_and_need_each_other(packaged):
    rpms = sorted(packaged.out.glob("*.rpm"))
    query = ["rpm", "--dbpath", packaged.root / "rpmdb", "-qp"]
    paths = Counter(path for path in output(*query, "-l", *rpms).splitlines() if path.startswith("/opt"))
    assert set(paths.values()) == {1}
    assert set(paths) == {"/opt/rocm-1.0", *(f"/opt/rocm-1.0/{path}" for path in snapshot(packaged.dist))}
    needs = output(*query, "--requires", packaged.out / "rocm1.0-top-1.0-1.x86_64.rpm").splitlines()
    assert {"rocm1.0-base = 1.0-1", "libc.so.6()(64bit)"} <= set(needs)
    assert "gfx942:xnack+" in output(*query, "--provides", packaged.out / f"rocm1.0-kernels{LABEL}-1.0-1.x86_64.rpm")
    assert "$(Body)" in output(*query, "--qf", "%{VENDOR}", rpms[0])


def test_the_wheel_installs_runs_and_uninstalls(packaged, tmp_path):
    output(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    before = snapshot(tmp_path).keys()
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "bin/python", "-q", "--disable-pip-version-check"]
    output(*pip, "install", "--no-index", *packaged.out.glob("rockbuild_rocm-1.0+gfx1100.gfx942.xnack-*.whl"))
    assert output(tmp_path / "bin/rockbuild-rocm", "alias", env={}) == "42"
    assert all("rockbuild" in path for path in snapshot(tmp_path).keys() - before)  # so no file is another wheel's
    root = output(tmp_path / "bin/rockbuild-rocm").strip()
    files = {path: found for path, found in snapshot(packaged.dist).items() if stat.S_ISREG(found[0])}
    assert files.items() <= snapshot(tmp_path / root).items()
    output(*pip, "uninstall", "--yes", "rockbuild-rocm")
    assert [path for path, (_, content) in snapshot(tmp_path).items() if content and path not in before] == []


def test_the_sbom_passes_its_schema_and_names_patches(packaged):
    text = next(packaged.out.glob("*.cdx.json")).read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    components = {each["name"]: each for each in json.loads(text)["components"]}
    assert components["base"]["licenses"] == [{"expression": "MIT"}]
    patch = sha256((packaged.root / "patches/notes/0001-change.patch").read_bytes())
    assert components["notes"]["pedigree"]["patches"][0]["diff"]["url"].endswith(patch)


def test_the_commands_of_the_provenance_repeat_the_tarball(packaged, tmp_path):
    statement = json.loads(next(packaged.out.glob("*.tar.provenance.json")).read_text())
    shutil.copy(next(packaged.out.glob("*.lock")), tmp_path)
    elsewhere = Stack(tmp_path)
    for command in statement["predicate"]["buildDefinition"]["externalParameters"]["commands"]:
        start = command.index("rockbuild")
        variables = dict(word.split("=") for word in command[1:start]) | {"ROCKBUILD_MANIFEST": None}
        elsewhere.run(*command[start + 1 :], env=variables, umask=0o027)
    (subject,) = statement["subject"]
    assert sha256((tmp_path / "build/packages" / subject["name"]).read_bytes()) == subject["digest"]["sha256"]


def test_modulefiles_follow_prefix_and_name_and_declare_a_conflict(packaged):
    packaged.run("package", "--name", "site", "--prefix", "/sw/my rocm", "--package-version", "2.1", "-o", "named")
    tcl, lua = ((packaged.root / f"named/modulefiles/site/2.1{suffix}").read_text() for suffix in ("", ".lua"))
    assert {"#%Module1.0", "conflict site", 'prepend-path PATH "/sw/my rocm/bin"'} <= set(tcl.splitlines())
    assert {'conflict("site")', 'setenv("ROCM_PATH", "/sw/my rocm")'} <= set(lua.splitlines())


@pytest.mark.parametrize(
    "options",
    [["--name", "Bad Name"], ["--vendor", "a\nDepends: b"], ["--prefix", "opt"], ["--targets", "gfx90a"],
     ["--format", "wheel", "--package-version", "1~x"], ["--format", "deb", "--contents", "runtime"]],
)  # fmt: skip
def test_bad_choices_are_refused_and_write_nothing(packaged, options):
    assert "hint:" in packaged.run("package", *options, "-o", "refused", code=2).err
    assert not (packaged.root / "refused").exists()


def test_a_missing_edited_or_developed_tree_is_refused(chain):
    assert chain.run("package", "--json", code=1).reason == "no-tree"
    chain.build()
    write(chain.dist / "share/top/data.txt", "edited")
    write(chain.dist / "bin/stray", "")
    errors = chain.run("package", "--json", code=1).json["errors"]
    assert errors[0]["details"] == ["bin/stray was added", "share/top/data.txt differs from what was built"]
    chain.run("develop", "base", "--source", chain.source("base"))
    chain.build("base")
    assert chain.run("package", "--json", code=1).reason == "developed"
    chain.run("package", "--allow-develop")


def test_a_tree_that_has_come_to_fail_its_checks_is_refused(stack):
    program = write(stack.root / "toolchain/smoke/one/run.sh", "true")
    stack.add("one", check={"smoke": "one"})
    stack.build()
    program.write_text("false")
    assert stack.run("package", "--json", code=1).reason == "verify"


def test_an_unfinished_tree_is_refused(stack):
    stack.add("base")
    stack.add("broken", "message(FATAL_ERROR no)")
    stack.build("--keep-going", code=1)
    assert "lacks broken" in stack.run("package", code=1).err
    stack.build("base")
    stack.run("package")


def test_nothing_of_others_is_replaced_in_the_output(stack):
    stack.add_gpu("kernels")
    stack.add("neutral")  # Both sets of targets write its deb, which must come out the same.
    stack.build("--targets", "gfx942", "--manifest", stack.manifest.rename(stack.manifest.with_name("größe 1.toml")))
    stack.environment["ROCKBUILD_MANIFEST"] = None
    notes = write(stack.root / "SHA256SUMS", "# mine\n")
    assert stack.run("package", "--json", "-o", ".", code=2).reason == "exists" and notes.read_text() == "# mine\n"
    stack.run("package", "--format", "deb")
    stack.build("--manifest", "build/packages/rocm-1.0-gfx942.lock", "--targets", "gfx1100")
    stack.run("package", "--format", "deb")
    assert len(list((stack.root / "build/packages").glob("*-kernels-gfx*.deb"))) == 2


def test_a_package_that_links_our_library_gets_its_dependency(stack):
    stack.add_library("base")
    with (stack.source("base") / "CMakeLists.txt").open("a") as file:
        file.write("set_target_properties(base PROPERTIES SOVERSION 6 LINK_OPTIONS -Wl,--default-symver)")
    stack.build()
    stack.run("package", "--format", "deb", "--format", "rpm", "-o", ".")
    assert (
        output("dpkg-deb", "-I", stack.root / "rocm1.0-base_1.0-1_amd64.deb", "shlibs")
        == "libbase 6 rocm1.0-base (>= 1.0)\n"
    )
    provided = output(
        "rpm", "--dbpath", stack.root / "db", "-qp", "--provides", stack.root / "rocm1.0-base-1.0-1.x86_64.rpm"
    )
    assert {"libbase.so.6()(64bit)", "libbase.so.6(libbase.so.6)(64bit)"} <= set(provided.split())


def test_source_date_epoch_reaches_the_build_and_the_tarball(stack):
    stamp = 'string(TIMESTAMP year "%Y" UTC)\nfile(WRITE ${CMAKE_BINARY_DIR}/data.txt ${year})\n'
    stack.add("dated", stamp + "install(FILES ${CMAKE_BINARY_DIR}/data.txt DESTINATION share/dated)")
    stack.build()
    assert stack.text("dated") == "2000"
    assert stack.build(env={"SOURCE_DATE_EPOCH": "1700000000"}).built == {"dated"}
    assert stack.text("dated") == "2023"
    stack.run("package", "--compression", "gzip")
    with tarfile.open(stack.root / "build/packages/rocm-1.0.tar.gz") as archive:
        assert {info.mtime for info in archive} == {1700000000}
    assert "SOURCE_DATE_EPOCH" in stack.build(env={"SOURCE_DATE_EPOCH": "today"}, code=2).err


def test_install_copies_below_destdir_and_spares_other_files(packaged, tmp_path):
    theirs = write(tmp_path / "opt/rocm/bin/top-tool", "someone's")
    assert packaged.run("install", "--json", env={"DESTDIR": str(tmp_path)}, code=1).reason == "exists"
    assert os.listdir(tmp_path / "opt/rocm") == ["bin"] and theirs.read_text() == "someone's"
    theirs.unlink()
    for _ in range(2):
        packaged.run("install", "--destdir", tmp_path, umask=0o077)
    assert snapshot(tmp_path / "opt/rocm") == snapshot(packaged.dist)


def test_install_copies_to_a_prefix_and_dates_only_what_changed(packaged, tmp_path):
    assert "--prefix" in packaged.run("install", code=2).err
    for prefix in (write(tmp_path / "file", ""), tmp_path / "file/below"):
        assert "file is not a folder\nhint: choose another" in packaged.run("install", "--prefix", prefix, code=2).err
    earlier = int(write(tmp_path / "app", "").stat().st_mtime)
    packaged.run("install", "--prefix", tmp_path / "mine")
    assert snapshot(tmp_path / "mine") == snapshot(packaged.dist)
    kept, lost = tmp_path / "mine/bin/top-tool", tmp_path / "mine/include/notes.h"
    os.utime(kept, (5, 5))
    lost.unlink()
    packaged.run("install", "--prefix", tmp_path / "mine")
    assert kept.stat().st_mtime == 5 and lost.stat().st_mtime >= earlier
    (tmp_path / "rocm").symlink_to(tmp_path / "alternatives/rocm")
    assert "package manager" in packaged.run("install", "--prefix", tmp_path / "rocm", code=2).err


def test_python_runs_the_new_module_after_an_upgrade(stack):
    """Its bytecode lies where no installer could remove it, and the size of the module stays the same."""
    stack.add("one", build={"system": "copy"})
    for version in ("1", "2"):
        write(stack.source("one") / "share/module.py", f"print({version})")
        stack.build()
        stack.run("install", "--destdir", "installed")
        stack.run("package", "--format", "tar", "--format", "deb", "--compression", "gzip", "--output", version)
        (stack.root / "untarred").mkdir(exist_ok=True)
        subprocess.run(
            ["tar", "-xf", *stack.root.glob(f"{version}/*.tar.gz"), "-C", stack.root / "untarred"], check=True
        )
        for deb in stack.root.glob(f"{version}/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", deb, stack.root / "extracted"], check=True)
        for place in ("installed", "untarred", "extracted", "build/dist"):
            (module,) = (stack.root / place).rglob("module.py")
            python = [sys.executable, "-S", "-X", f"pycache_prefix={stack.root}/bytecode", "-c", "import module"]
            assert subprocess.check_output(python, cwd=module.parent, env={}, text=True) == f"{version}\n"


def test_a_rebuilt_module_never_has_the_time_of_the_one_that_it_replaces(stack):
    stack.add("one", build={"system": "copy"})
    module = stack.dist / "share/module.py"
    write(stack.source("one") / "share/module.py", "print(1)")
    stack.build()
    tomorrow = module.stat().st_mtime + 86400  # No machine is then too slow to show the fault.
    os.utime(module, (tomorrow, tomorrow))
    write(stack.source("one") / "share/module.py", "print(2)")
    stack.build()
    assert int(module.stat().st_mtime) > int(tomorrow)


def test_each_set_of_targets_keeps_its_modulefile_and_a_deb_records_its_compression(stack):
    stack.add_gpu("kernels")
    for target in ("gfx942", "gfx90a"):
        stack.build("--targets", target)
        stack.run("package", "--prefix", f"/sw/{target}")
    stack.run("package", "--format", "deb", "--compression", "gzip", "--prefix", "/sw/again")
    folder = stack.root / "build/packages"
    modules = {path.name: path.read_text() for path in folder.glob("modulefiles/rocm/*.lua")}
    assert len(modules) == 2 and "/sw/gfx942" in modules["1.0.lua"] and "/sw/again" in modules["1.0-gfx90a.lua"]
    statement = json.loads(next(folder.glob("*.deb.provenance.json")).read_text())
    assert "--compression gzip" in " ".join(
        statement["predicate"]["buildDefinition"]["externalParameters"]["commands"][1]
    )


def test_an_option_that_changes_no_package_is_named(stack):
    ran = stack.run("package", "--format", "wheel", "--compression", "xz", "--revision", "2", code=1)
    assert "--compression has no effect" in ran.err and "--revision has no effect" in ran.err
