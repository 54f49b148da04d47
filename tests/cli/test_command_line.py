"""Help, the order of words, how much is said, and hints that can be pasted."""

import re
import shlex

import click
import pytest
from support.stack import write

from rockbuild.cli.commands import COMMANDS
from rockbuild.cli.dispatch import rockbuild
from rockbuild.model.settings import GROUPS, OPTIONS

COPY = {"system": "copy"}
FAILS = 'message(FATAL_ERROR "no")'


def pasted(hint, command):
    return shlex.split(re.search(rf"`rockbuild ({command}[^`]*)`", hint)[1])


def test_help_groups_the_commands_with_whole_summaries(stack):
    page = stack.run("--help").out
    assert page == stack.run("help").out and re.search(r"(?m)^Package and install:\n  package ", page)
    for name in COMMANDS:
        assert " ".join(rockbuild.get_command(None, name).help.split("\n\n")[0].split()) in " ".join(page.split())


def test_a_command_shows_its_own_share_of_the_options_and_accepts_all(stack):
    build, log = stack.run("help", "build").out, stack.run("log", "--help").out
    assert all(f"\n{group}:\n" in build for group in GROUPS) and all(f"--{each}" in build for each in OPTIONS.values())
    assert "--path" in log and "--build-dir" in log and "--targets" not in log and "\n  [COMPONENT]" not in log
    assert stack.run("log", "--targets", "gfx942", "--json", code=1).reason == "no-log"
    assert stack.run("help", "cache", "gc").out == stack.run("cache", "gc", "-h").out
    assert 'did you mean "build"' in stack.run("help", "biuld", code=2).err


def test_every_help_page_fits_80_columns_and_explains_each_option():
    pending = [click.Context(rockbuild, info_name="rockbuild", terminal_width=78)]
    for context in pending:
        command = context.command
        assert max(map(len, context.get_help().splitlines())) <= 80, context.command_path
        assert all(each.help for each in command.params if isinstance(each, click.Option)), context.command_path
        if isinstance(command, click.Group):
            names = command.list_commands(context)
            pending += [click.Context(command.get_command(context, name), context, name) for name in names]
    assert len(pending) > len(COMMANDS)


def test_what_a_command_shows_is_a_setting_or_a_group():
    commands = [rockbuild.get_command(None, name) for name in COMMANDS]
    for command in (inner for each in commands for inner in getattr(each, "commands", {"": each}).values()):
        assert command.shown <= {*GROUPS, *OPTIONS, "Output"}, command.name


def test_options_may_stand_before_the_command(stack):
    stack.add("one", build=COPY)
    assert stack.run("--json", "-kj", "1", "--dependents", "plan", "one").statuses == {"one": "pending"}
    assert stack.run("--json", "--build-dir", "plan").built == {"one"}  # a value, not a command
    assert stack.run("--json", "--build-dir", "plan", "why", "one").json["state"] == "current"
    assert stack.run("--cache-dir", "other", "cache", "--json", "info").json["cache"].count("/other/") == 1
    assert stack.run("--build-dir", "plan", "run", "echo", "-q", "list").out == "-q list\n"
    assert stack.run("--json", "--", "plan", code=2).reason == "unknown-component"


def test_verbose_and_quiet(stack):
    stack.add("one")
    assert "one: prepare" in stack.run("-v").err
    assert "one: prepare" not in stack.run("--set", "one.CMAKE_A=1").err
    quiet = stack.run("-q", "--set", "one.CMAKE_A=2", "--unset", "one.B")
    assert "1 built" in quiet.out and set(re.findall(r"(?m)^\w+", quiet.err)) - {"hint"} == {"warning"}
    assert stack.run("-q", "build", "two", code=2).err.startswith("error:")
    assert stack.run("-q", "-v", "--json", code=2).reason == "usage"


def test_a_hint_names_the_build_folder_unless_it_is_the_default(stack):
    stack.add("one", FAILS)
    assert "`rockbuild shell one`" in stack.build(code=1).err
    ran = stack.build("--build-dir", "my dir", code=1)
    hint = ran.json["errors"][0]["hint"]
    assert f"hint: {hint}" in ran.err
    assert stack.run(*pasted(hint, "shell"), "--", "pwd").out.startswith(str(stack.root / "my dir"))


def test_a_raised_error_leads_to_the_same_folder_and_manifest(stack):
    stack.add("one")
    stack.environment["ROCKBUILD_MANIFEST"] = None
    ran = stack.run("why", "zzz", "--json", "--manifest", stack.manifest, env={"ROCKBUILD_BUILD_DIR": "b"}, code=2)
    words = pasted(ran.json["errors"][0]["hint"], "list")
    assert words[:3] == ["list", "--build-dir", "b"] and list(stack.run(*words, "--json").json["components"]) == ["one"]


@pytest.mark.parametrize("named_by", ["variable", "file"])
def test_a_hint_after_a_nightly_leads_to_its_own_folder(stack, named_by):
    stack.add("one", FAILS)
    if named_by == "file":
        stack.environment["ROCKBUILD_MANIFEST"] = None
        write(stack.root / "rockbuild.toml", f'manifest = "{stack.manifest}"')
    hint = stack.run("nightly", "--json", code=1).json["errors"][0]["hint"]
    assert ("--manifest" in hint) == (named_by == "variable")
    assert stack.run(*pasted(hint, "shell"), "--", "pwd").out.startswith(str(stack.root / "build/nightly/work"))


def test_a_build_type_in_any_case_is_the_same_build(stack):
    def key(*options):
        return stack.plan(*options).json["components"]["one"]["key"]

    stack.add("one")
    stack.build("--set", "one.build.type=Debug")
    debug = key()
    assert debug and key("--set", "one.build.type=DEBUG") == debug
    stack.add("one", build={"type": "debug"})
    assert key("--unset", "one.build.type") == debug
    assert stack.plan("--set", "one.build.type=Fast", code=2).reason == "bad-value"
