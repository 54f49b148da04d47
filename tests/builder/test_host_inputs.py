"""With --host, whatever a step runs or reads on this machine is one of its inputs."""

import os
import subprocess

import pytest
from support.stack import INSTALL_TEXT, script, write

RUNS = """
    execute_process(COMMAND {} OUTPUT_FILE ${{CMAKE_BINARY_DIR}}/data.txt)
    install(FILES ${{CMAKE_BINARY_DIR}}/data.txt DESTINATION share/one)
"""


def respell(path):
    """Keeping its size and time."""
    before = path.stat()
    os.utime(
        write(path, path.read_bytes().replace(b"old-word", b"new-word")), ns=(before.st_atime_ns, before.st_mtime_ns)
    )


def on_the_path(tools):
    return "tool", script(tools / "bin/tool", "printf old-word")


def behind_a_wrapper(tools):
    return script(tools / "wrapper", f"exec {tools}/else/real"), script(tools / "else/real", "printf old-word")


def a_module_of_a_script(tools):
    return f"python3 {write(tools / 'main.py', 'import words')}", write(tools / "words.py", "print(end='old-word')")


def without_an_environment(tools):
    return f"env -i /bin/cat {tools}/data", write(tools / "data", "old-word")


def a_database(tools):
    reader = write(
        tools / "main.py", f"import os; os.write(1, os.read(os.open('{tools}/db', os.O_RDWR | os.O_CREAT), 8))"
    )
    return f"python3 {reader}", write(tools / "db", "old-word")


@pytest.mark.parametrize(
    "kind", [on_the_path, behind_a_wrapper, a_module_of_a_script, without_an_environment, a_database]
)
def test_a_change_to_a_program_rebuilds_what_ran_it(stack, kind):
    command, file = kind(stack.root / "tools")
    stack.add("one", RUNS.format(command))
    stack.add("aside")
    stack.build("--host-path", f"{stack.root}/tools/bin:/usr/bin:/bin")
    assert stack.build().built == set()
    respell(file)
    assert f"file {file} changed" in stack.run("why", "one").out
    assert stack.build().built == {"one"} and stack.text("one") == "new-word"
    assert f"file {file} changed" in stack.run("why", "one").out


def test_what_a_static_program_reads_cannot_be_seen_so_its_step_always_runs(stack):
    write(stack.root / "tool.c", "int main(void) {}")
    subprocess.run(["gcc", "-static", "tool.c", "-o", "tool"], cwd=stack.root, check=True)
    stack.add("one", RUNS.format(stack.root / "tool"))
    stack.build()
    assert f"what {stack.root}/tool reads unseen" in stack.build().json["components"]["one"]["reason"]


def test_a_file_that_a_step_keeps_for_itself_is_no_input(stack):
    stack.add("one", RUNS.format(script(stack.root / "tool", f"cd {stack.root}; echo > new; mv new state; cat state")))
    stack.build()
    assert stack.build().built == set()


@pytest.mark.parametrize(
    "looking",
    [
        "find_program(found new PATHS OUTSIDE)",
        "file(GLOB found OUTSIDE/*)",
        "if(EXISTS OUTSIDE/new)\nset(found new)\nendif()",
    ],
)
def test_a_file_that_appears_where_a_step_looked(stack, looking):
    write(stack.root / "outside/other", "")
    stack.add("one", looking.replace("OUTSIDE", f"{stack.root}/outside") + RUNS.format("echo ${found}"))
    stack.build()
    assert stack.build().built == set()
    script(stack.root / "outside/new", "")
    stack.build()
    assert "new" in stack.text("one")


def test_a_link_that_moves_and_a_program_that_appears(stack):
    for version in ("old", "new"):
        script(stack.root / version / "tool", f"printf {version}")
    (stack.root / "current").symlink_to("old")
    stack.add("one", f"find_program(TOOL tool PATHS {stack.root}/current)" + RUNS.format("${TOOL}"))
    stack.build("--host-path", f"{stack.root}/bin:/usr/bin:/bin")
    (stack.root / "current").unlink()
    (stack.root / "current").symlink_to("new")
    stack.build()
    assert stack.text("one") == "new"
    script(stack.root / "bin/tool", "printf nearer")
    stack.build()
    assert stack.text("one") == "nearer"


def test_a_file_behind_a_link_out_of_the_source(stack):
    stack.add("one", RUNS.format("cat ${CMAKE_SOURCE_DIR}/outer"))
    (stack.source("one") / "outer").symlink_to(write(stack.root / "outer", "old-word"))
    stack.build()
    respell(stack.root / "outer")
    assert stack.build().built == {"one"} and stack.text("one") == "new-word"


def test_a_failed_step_does_not_go_on_with_another_program(stack):
    tool = script(stack.root / "tool", "printf old-word")
    stack.add("one", RUNS.format(tool) + f"add_custom_target(gate ALL test -e {stack.root}/open)")
    stack.build(code=1)
    respell(tool)
    write(stack.root / "open", "")
    stack.build()
    assert stack.text("one") == "new-word"


def test_another_machines_result_is_taken_only_with_the_same_programs(stack):
    tool = script(stack.root / "tool", "printf old-word")
    stack.add("one", RUNS.format(tool))
    remote = ["--remote-cache", stack.root / "remote"]
    stack.build(*remote, "--push")
    assert stack.another("same").build(*remote).built == set()
    respell(tool)
    assert stack.another("other").build(*remote).built == {"one"}


def test_a_step_cannot_edit_its_dependency_for_others(either):
    either.add("base")
    careless = 'execute_process(COMMAND sh -c "echo mine >> ${PREFIX}/share/base/data.txt")\n'
    either.add(
        "careless",
        careless + INSTALL_TEXT.format(name="careless"),
        depends=["base"],
        build={"options": {"PREFIX": "{prefix}"}},
    )
    either.add_user("top", "base", depends=["base", "careless"])
    either.build()
    assert (either.text("base"), either.text("top")) == ("base\n", "base\ntop\n")
    either.run("cache", "verify")
