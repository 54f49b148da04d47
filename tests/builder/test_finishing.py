"""What is done to a component's installed files, so that they run elsewhere and survive their packagers."""

import json
import shutil
import subprocess

from support.stack import write

# The linker gives this function a version that glibc 2.34 lacks, if the host's is 2.35 or newer.
NEW_VERSION = "double hypot(double, double); volatile double three = 3;"


def add_zlib_user(stack, **recipe):
    """A library that zlib is bundled for, in a folder from which no linked run path leads to that."""
    library = f"""
        {NEW_VERSION}
        unsigned long compressBound(unsigned long);
        int one(void) {{ return hypot(three, 4) + 10 * compressBound(0); }}
    """
    stack.add_library("one", folder="lib/deep/er", **recipe)
    write(stack.source("one") / "library.c", library)
    with (stack.source("one") / "CMakeLists.txt").open("a") as file:
        file.write("target_link_libraries(one PRIVATE -l:libz.so.1 m)\n")


def dynamic_tables(path):
    return subprocess.check_output(["readelf", "--dynamic", "--version-info", path], text=True)


def test_edited_files_keep_to_the_tree_need_no_new_version_and_survive_strip(stack, tmp_path):
    add_zlib_user(stack)
    stack.build()
    assert "GLIBC_2.35" not in dynamic_tables(stack.dist / "lib/deep/er/libone.so")

    other = write(tmp_path / "other/libone.so", "another ROCm's library").parent
    assert subprocess.check_output([stack.dist / "bin/one-tool"], env={"LD_LIBRARY_PATH": other}) == b"135"

    stripped = shutil.copytree(stack.dist, tmp_path / "stripped")
    files = [stripped / "bin/one-tool", *stripped.glob("lib/**/*.so*")]
    subprocess.run(["strip", "--strip-unneeded", *files], check=True)
    assert len(files) == 3 and stack.tool("one", stripped) == "135"


def test_a_dropped_library_is_neither_needed_nor_bundled(stack):
    add_zlib_user(stack, install={"drop-libraries": {"libz.so.1": {"inflate*": "abort"}}})
    assert "needs compressBound of libz.so.1, which the recipe's install.drop-libraries" in stack.build(code=1).err

    stack.pin("one", install={"drop-libraries": {"libz.so.1": {"compress*": "abort", "compressBound": "labs"}}})
    stack.build()
    assert stack.tool("one") == "5"
    assert "libz" not in dynamic_tables(stack.dist / "lib/deep/er/libone.so")
    assert not (stack.dist / "lib/rocm_sysdeps").exists()


def test_the_sources_licence_is_installed_unless_the_project_installs_one(stack):
    stack.add("forgetful", files={"LICENSE.txt": "terms", "license.py": "", "inner/COPYING": "of a part"})
    stack.add("careful", "install(FILES COPYING DESTINATION share/licenses/careful)", files={"COPYING": "terms"})
    stack.build()
    assert [str(path.relative_to(stack.dist)) for path in stack.dist.glob("share/doc/*/*")] == [
        "share/doc/forgetful/LICENSE.txt"
    ]


def test_extras_serve_other_builds_and_reach_the_tree_on_request(stack):
    files = {"share/base/data.txt": "base\n", "share/kept": ""}
    install = {"extras": "share/base", "links": {"link": "share/base/data.txt", "folder": "share/base"}}
    stack.add("base", files=files, build={"system": "copy"}, install=install)
    stack.add_user("top", "base", depends=["base"], needs_extras=["base"])
    extras = [stack.dist / path for path in ("share/base", "link", "folder")]
    stack.build()
    assert stack.text("top") == "base\ntop\n" and (stack.dist / "share/kept").exists()
    assert not any(path.exists() or path.is_symlink() for path in extras)
    assert "link" not in json.loads((stack.dist / "share/rockbuild/stack.json").read_text())["files"]

    elsewhere = stack.another("elsewhere")
    refusal = elsewhere.build("top", "--against", stack.dist, code=2).err
    assert "files of base that only --extras" in refusal and "rockbuild build base top" in refusal
    elsewhere.build("base", "top", "--against", stack.dist)
    write(stack.source("top") / "data.txt", "edited\n")
    assert elsewhere.build("top").built == {"top"}
    assert elsewhere.text("top") == "base\nedited\n" and not (elsewhere.dist / "share/base").exists()

    assert stack.build("base", "--extras", "base").built == set() and all(path.exists() for path in extras)
    stack.build("base", "--no-extras", "base")
    assert not any(path.exists() for path in extras)
    assert "top has no extras" in stack.build("--extras", "top", code=2).err
