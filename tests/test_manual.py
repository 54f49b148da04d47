"""Every name in the user docs works: commands, options, examples, modules and the Python API."""

import importlib
import json
import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
from support.stack import write

import rockbuild

CHECKOUT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text() for path in sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])}
FENCED = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")
GROUPS = ("cache", "patch")


def blocks(language):
    found = ((name, kind, text) for name, page in PAGES.items() for kind, text in FENCED.findall(page))
    return [(name, textwrap.dedent(text)) for name, kind, text in found if kind == language]


def command_lines():
    """The arguments of each, up to any `--`."""
    texts = [line for _, block in blocks("sh") for line in block.replace("\\\n", " ").splitlines()]
    texts += [
        " ".join(code.split()) for page in PAGES.values() for code in re.findall(r"`([^`]+)`", FENCED.sub("", page))
    ]
    found = set()
    for text in texts:
        for rest in re.findall(r"(?:^|; |\$\()(?:rockbuild|\./bootstrap) ([^|;)#]*)", text):
            words = shlex.split(re.sub(r"[][]|\b(ARGS|OPTIONS)\b", "", rest))
            found.add(tuple(words[: words.index("--")] if "--" in words else words))
    return sorted(found)


def example(page, language, holding=""):
    (text,) = (text for name, text in blocks(language) if name == page and holding in text)
    return text


def table_row(name):
    """The names in the second cell of a row of the API's page."""
    cell = re.search(rf"(?m)^\| {name}[^|]*\|(.*)\|$", PAGES["python-api.md"])[1]
    return re.findall(r"`(\w+)(?:\(\))?`", cell)


def test_every_command_line_is_accepted(stack):
    """Help is given only once the command and every option are known. Values are not looked at."""
    lines = command_lines()
    assert len(lines) > 50 and ("env", "--shell", "fish") in lines
    stack.run("build", "--no-such-option", "--help", code=2)
    stack.run("no-such-command", "--help", code=2)
    joined, refused = {}, {}  # one run for each command, with all that the docs give it
    for words in lines:
        length = 0 if not words or words[0].startswith("-") else 2 if words[0] in GROUPS else 1
        joined.setdefault(words[:length], []).extend(words[length:])
    for command, arguments in joined.items():
        ran = stack.start(*command, *arguments, "--help").wait()
        if ran.code or "Usage:" not in ran.out:
            refused[command] = ran.err
    assert refused == {}


@pytest.mark.parametrize("text", [pytest.param(text, id=name) for name, text in blocks("toml")])
def test_a_toml_example_loads_as_what_it_is(stack, text):
    keys, site = tomllib.loads(text), stack.root / "manifests/site.toml"
    head = 'format = 1\nextends = "rocm-6.4-llvm22"\n'
    for folder in ("mylib", "src/rocFFT"):
        (stack.root / folder).mkdir(parents=True)
    write(stack.root / "patches/rocfft/0001-example.patch", "")
    write(stack.root / "components/mylib.toml", text if "summary" in keys else 'summary = "mine"')
    write(stack.root / "components/hwloc.toml", example("adding-a-component.md", "toml", "hwloc.toml"))
    if text.startswith("# rockbuild.toml"):
        write(stack.root / "rockbuild.toml", text)
        planned = stack.plan("rocfft", "--offline", env={"ROCKBUILD_MANIFEST": None}).json["components"]
        assert planned["rocfft"]["targets"] == sorted(keys["targets"])
    elif "summary" in keys:
        write(site, f'{head}[components.mylib]\nsource = {{ path = "../mylib" }}\n')
        assert "mylib" in rockbuild.load(site).components
    else:
        write(site, text if "format" in keys else head + text)
        assert keys["components"].keys() <= set(rockbuild.load(site).components)


def test_the_api_has_the_documented_names(stack):
    stack.add("base", build={"system": "copy"})
    settings = rockbuild.Settings(
        manifest=str(stack.manifest), build_dir=stack.root / "build", cache_dir=stack.cache, host=True, offline=True
    )
    events = []
    planned = rockbuild.plan(settings, components=["base"], dependents=False, listener=events.append)
    built = rockbuild.build(settings, components=["base"], dependents=False, listener=events.append)
    with pytest.raises(rockbuild.UsageError) as raised:
        rockbuild.build(settings, ["no-such-component"])
    examples = {
        r"`load\(": rockbuild.load(stack.manifest),
        "`Outcome`": built,
        "`ComponentOutcome`": built.components["base"],
        "`RockbuildError`": raised.value,
    }
    for row, example in examples.items():
        assert table_row(row) and [name for name in table_row(row) if not hasattr(example, name)] == []
    assert isinstance(built, rockbuild.Outcome) and isinstance(built.components["base"], rockbuild.ComponentOutcome)
    assert isinstance(raised.value, rockbuild.RockbuildError)
    assert (planned.components["base"].status, built.components["base"].status) == ("pending", "built")
    assert json.loads(json.dumps(built.as_json())).keys() == stack.build().json.keys()
    module = importlib.import_module("rockbuild.model.events")
    assert events and all(type(event) is getattr(module, type(event).__name__) for event in events)


def test_the_python_example_runs(stack):
    """As it is written, but that its settings also name a toy stack."""
    stack.add("hip", build={"system": "copy"})
    stack.document["profiles"] = {"core": ["hip"]}
    stack.save()
    toy = {"manifest": str(stack.manifest), "cache_dir": str(stack.cache), "host": True, "offline": True}
    text = example("python-api.md", "python")
    assert text.count("Settings(") == 1
    command = [sys.executable, "-c", text.replace("Settings(", f"Settings(**{toy}, ")]
    printed = subprocess.check_output(command, cwd=stack.root, env=stack.environment, text=True).splitlines()
    assert printed[0].startswith("hip pending") and printed[-1] == str(stack.dist)
    assert (stack.dist / "data.txt").read_text() == "hip\n"


def test_the_example_of_a_test_passes(stack):
    names = {}
    exec(example("CONTRIBUTING.md", "python"), names)
    names["test_an_edit_rebuilds_its_component"](stack)


def test_the_json_example_has_the_keys_of_a_build(stack):
    stack.add("rocfft", build={"system": "copy"})
    shown, real = json.loads(example("commands.md", "json")), stack.build().json
    assert shown.keys() <= real.keys()
    assert shown["components"]["rocfft"].keys() <= real["components"]["rocfft"].keys()


def test_every_shell_and_python_example_parses():
    for name, text in blocks("python"):
        compile(text, name, "exec")
    for _, text in blocks("sh"):
        subprocess.run(["bash", "-n"], input=text, text=True, check=True)


def test_every_module_that_is_named_exists():
    """A path starts from the package, or from the folder in the first cell of its row."""
    package, named = CHECKOUT / "rockbuild", []
    pages = (page for name, page in PAGES.items() if name != "from-therock.md")  # it names TheRock's scripts
    for line in "\n".join(pages).splitlines():
        folder = row[1] if (row := re.match(r"\| `(\w+)/` \|", line)) else ""
        paths = re.findall(r"`(?:rockbuild/)?([\w/]+\.py)`", line)
        named += [package / folder / path for path in paths if not path.startswith(("ci/", "tests/", "setup.py"))]
    assert len(named) > 100 and [path for path in named if not path.is_file()] == []
