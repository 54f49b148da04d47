"""Manifests as people write them, right and wrong."""

import json

import jsonschema
import pytest
import tomlkit
from support.stack import write

from rockbuild.model.data import DATA

CLEAN = 'format = 1\nversion = "1.0"\n\n[components.one]\nsource = { path = "../src/one" }\n'


@pytest.mark.parametrize(
    ("text", "line", "message", "hint"),
    [
        (CLEAN + 'patchs = ["x"]\n', 6, 'unknown key "components.one.patchs"', '"patches"'),
        (CLEAN + 'depends = [\n  "onee",\n]\n', 7, 'one depends on "onee", which no component provides', '"one"'),
        (CLEAN + '[components.one.build]\ndepends = ["x"]\n', 7, "unknown key", "directly under [components.one]"),
        (CLEAN + "version = 6.10\n", 6, "put it in quotes", ""),
        (CLEAN + "version = \u201c6\u201d\n", 6, "not valid TOML", "typographic"),
        (CLEAN + 'patches = "one/absent.patch"\n', 6, "not in patches/", "expected it at"),
        (CLEAN + 'patches = "../../etc/passwd"\n', 6, "stays inside its folder", ""),
        (CLEAN + 'build.memory-per-job = "lots"\n', 6, "not a size", ""),
        (CLEAN + 'system-packages = ["libnuma-devv"]\n', 6, "lock does not hold", "libnuma-dev"),
        (CLEAN.replace('one" }', 'one", submodules = ["a"] }'), 5, "goes with git", ""),
        (CLEAN.replace('one" }', 'one", submodules = "../a" }'), 5, "stays inside its folder", ""),
        (CLEAN + 'gpu.variable = "A"\nbuild.jobs-variable = "A"\n', 7, "cannot receive both", ""),
        (CLEAN.replace("path =", "url ="), 5, "needs its sha256", ""),
        (CLEAN.replace('path = "../src/one"', f'git = "--upload-pack=x", commit = "{"a" * 40}"'), 5, "not a URL", ""),
        (CLEAN.replace("../src/one", "../src/absent"), 5, "is not a folder", ""),
        (CLEAN.replace("components.one", "components.absent"), 4, "has no recipe", ""),
        (CLEAN.replace("format = 1", "format = 3"), 1, "reads formats up to 2", ""),
        (CLEAN.replace("format = 1\n", ""), 1, '"format" is missing', "format = 1"),
        (CLEAN + '[profiles]\ndefault = ["on"]\n', 7, 'names "on"', '"one"'),
        ('extends = "./toy.toml"\n' + CLEAN, 1, "in a circle", ""),
    ],
)
def test_errors_have_file_line_and_hint(stack, text, line, message, hint):
    stack.add("one")
    write(stack.manifest, text)
    error, *_, last = stack.plan("--targets", "gfx942", code=2).err.splitlines()
    assert error.startswith(f"error: manifests/toy.toml:{line}: ") and message in error
    assert last.startswith("hint: ") and hint in last


@pytest.mark.parametrize(
    ("text", "reason"),
    [("#" * (5 << 20), "too-large"), ("a = " + "[" * 5000 + "]" * 5000, "too-deep"), (b"# \xe9\n", "encoding")],
    ids=["large", "deep", "latin-1"],
)
def test_limits(stack, text, reason):
    write(stack.manifest, text)
    assert stack.plan(code=2).reason == reason


def test_a_profile_can_add_to_the_one_that_it_inherits(stack):
    for name in ("one", "two", "three"):
        stack.add(name)
    stack.document["profiles"] = {"default": ["one"]}
    stack.save()
    text = 'format = 1\nextends = "./toy.toml"\nprofiles.default = ["default", "two"]\n'
    site = write(stack.manifest.with_name("site.toml"), text)
    assert stack.plan("--manifest", site).statuses.keys() == {"one", "two"}

    write(stack.root / "components/four.toml", 'summary = "no pin"')
    assert "add [components.four]" in stack.plan("four", code=2).err
    assert "--profile default" in stack.plan("default", code=2).err


def test_a_cycle_is_shown_as_its_path(chain):
    chain.add("base", depends=["top"])
    assert "dependency cycle: base -> top -> middle -> base" in chain.plan(code=2).err


def test_files_as_people_save_them_give_the_same_key(stack):
    stack.add("one")
    stack.add("two")
    clean = CLEAN + 'build-depends = ["two"]\n[components.two]\nsource.path = "../src/two"\n'
    write(stack.manifest, clean)
    stack.build()
    for variant in (
        "\ufeff" + clean.replace("\n", "\r\n"),
        clean.encode("utf-16"),
        clean.replace('build-depends = ["two"]', 'build_depends = "TWO"'),
        clean.replace("../src/one", "~/../src/one"),
    ):
        write(stack.manifest, variant)
        assert set(stack.plan().statuses.values()) == {"cached"}


def test_a_release_extends_another(chain):
    text = 'format = 1\nextends = "../../manifests/toy.toml"\n[components.middle]\noptions.EXTRA = true\n'
    chain.build("middle", "--manifest", write(chain.root / "site/manifests/site.toml", text))
    assert chain.text("middle") == "base\nmiddle\nON"


def test_the_bundled_release_plans_without_a_network(stack):
    bundled = {"env": {"ROCKBUILD_MANIFEST": None}}
    planned = stack.plan("--offline", "--targets", "gfx942,gfx1100", **bundled).json["components"]
    assert {name for name, each in planned.items() if each["targets"]} == {"rocrand", "rocfft"}
    assert len(planned) == 17
    for_hip = {"llvm", "device-libs", "comgr", "amdclang", "hipcc", "rocr", "hip"}
    assert set(stack.plan("CLR", **bundled).statuses) == for_hip
    assert set(stack.plan("clang", **bundled).statuses) == {"llvm"}
    assert stack.plan(code=2, **bundled).reason == "no-targets"
    assert 'did you mean "rocfft"' in stack.plan("rocftt", code=2, **bundled).err


@pytest.mark.parametrize(("kind", "folder"), [("manifest", "manifests"), ("component", "components")])
def test_the_editor_schema_accepts_bundled_files_and_refuses_a_typo(stack, kind, folder):
    validator = jsonschema.Draft202012Validator(stack.run("schema", kind).json)
    for path in (DATA / folder).glob("*.toml"):
        # An editor gives a TOML date to the schema as text.
        document = json.loads(json.dumps(tomlkit.parse(path.read_text()).unwrap(), default=str))
        validator.validate(document)
        assert not validator.is_valid(document | {"sumary": "x"})


def test_graph_and_list(chain):
    chain.add("aside", build_depends=["base"])
    assert chain.run("graph", "top").out == "top\n`-- middle\n    `-- base\n"
    assert '"aside" -> "base" [style=dashed];' in chain.run("graph", "--format", "dot").out
    assert (
        chain.run("graph", "middle", "--format", "mermaid").out
        == 'graph TD\n  n0["base"]\n  n1["middle"]\n  n1 --> n0\n'
    )
    assert chain.run("list", "--json").json["components"]["top"]["depends"] == ["middle"]


@pytest.mark.parametrize(
    "arguments", [["--nonsense"], ["bulid"], ["-j", "0"], ["--memory", "8"], ["--set", "x"], ["--profile", "absent"]]
)
def test_wrong_usage_is_exit_2_and_one_json_object(chain, arguments):
    ran = chain.run(*arguments, "--json", code=2)
    assert ran.json["ok"] is False and ran.err.startswith("error: ") and "hint: " in ran.err


def test_flags_and_patterns_as_people_type_them(stack):
    stack.add_library("one", "A + B + C + D", build={"flags": "-DA=1 '-DB=(1 + 1)'"})
    with (stack.source("one") / "CMakeLists.txt").open("a") as file:
        file.write("install(FILES data.txt DESTINATION etc)")
    stack.pin("one", install={"remove": "./etc/"})
    write(stack.root / "rockbuild.toml", '[set]\none.build.host-flags = ["-DC=3", "-DD=(2 + 2)"]')
    stack.build()
    assert stack.tool("one") == "10" and not (stack.dist / "etc").exists()


def test_the_line_is_found_after_long_statements_and_misleading_strings(stack):
    members = "".join('"zz", # ]\n' for _ in range(20_000))
    summary = '"""\n[profiles] \\"""\n' + "[\n" * 20_000 + '""""'
    write(stack.manifest, f"format = 1\nsummary = {summary}\nname = '\"['\nversion = 1.5\nprofiles.x = [\n{members}]")
    assert "toy.toml:20006:" in stack.plan(code=2).err


@pytest.mark.parametrize("form", ["{}b = 1", "x = {{ y = 1, {}b = 1 }}", "[[ {}b]]"])
def test_a_long_key_with_quoted_parts_is_refused(stack, form):
    write(stack.manifest, form.format("\"a\" . 'b'." * 10_000))
    assert stack.plan(code=2).reason == "too-deep"
