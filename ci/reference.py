"""Write the pages of docs/reference from the code. Run it with the Python that has rockbuild: python ci/reference.py.

The words come from help texts, from the descriptions of the manifest schema, and from rockbuild/basics/reasons.toml.
"""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from inspect import cleandoc
from pathlib import Path
from typing import Any

import click

from rockbuild.cli import options
from rockbuild.cli.commands import SECTIONS
from rockbuild.cli.dispatch import rockbuild
from rockbuild.model import values
from rockbuild.model.declaration import Setting, Trait
from rockbuild.model.editor_schema import editor_schemas
from rockbuild.model.settings import GROUPS, OPTIONS, SETTINGS, settings_with

CHECKOUT = Path(__file__).resolve().parents[1]
REASONS = CHECKOUT / "rockbuild/basics/reasons.toml"

Schema = dict[str, Any]
Blocks = Iterator[str]  # Each block is a heading, a paragraph, a list or a table.

# This maps each model of the schema to its heading, in the order of the page.
_HEADINGS = {
    "Recipe": "## Recipe",
    "Build": "### The build table",
    "Gpu": "### The gpu table",
    "Install": "### The install table",
    "Check": "### The check table",
    "Tests": "### The tests table",
    "Manifest": "## Release",
    "Pin": "### Pin",
    "RecipeOverrides": "### Overrides of a recipe",
    "GpuOverride": "### Overrides of the gpu table",
    "Prebuilt": "### Prebuilt form",
    "Source": "## Source",
    "DebianFile": "### Debian file",
}
# These models inherit keys from others, whose sections list them.
_INHERITS_FROM = {"Pin": ("Recipe", "RecipeOverrides"), "RecipeOverrides": ("Recipe",), "GpuOverride": ("Gpu",)}
_SCHEMA_TYPES = {"string": "text", "array": "list", "object": "table", "boolean": "boolean", "integer": "integer"}
# This maps a setting's reader to the type of its value in TOML. Any other reader takes text.
_SETTING_TYPES: dict[object, str] = {
    **dict.fromkeys((values.targets, values.words, values.mirrors), "list of text"),
    **dict.fromkeys((values.overrides, values.system, values.table), "table"),
    **dict.fromkeys((values.jobs, values.epoch), "integer"),
    values.switch: "boolean",
    values.seconds: "number",
}
# This matches a code span, or else an option, variable, placeholder or path that a help text leaves bare.
_CODE = re.compile(r"""(`[^`]+`)|(?<![^\s(])(--(?= )|""|(?:--?[a-z]|[^\s(`]*[_/=$*{<|])(?:[^\s`]*[^\s.,;:)`])?)""")


def _markdown(text: str) -> str:
    """Return a paragraph of plain text as one line of Markdown."""
    return _CODE.sub(lambda match: match[1] or f"`{match[2]}`", " ".join(text.split()))


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def _link(heading: str, page: str = "") -> str:
    title = heading.lstrip("# ")
    return f"[{title}]({page}#{title.lower().replace(' ', '-')})"


def _options_table(params: Iterable[click.Parameter], context: click.Context) -> Blocks:
    rows = []
    for param in params:
        if isinstance(param, click.Option) and (record := param.get_help_record(context)):
            sentences = [_markdown(param.help or "")]
            if isinstance(param.type, click.IntRange):
                sentences.append(f"The number is from {param.type.min} to {param.type.max}.")
            if default := param.get_help_extra(context).get("default"):
                sentences.append(f"The default is `{default}`.")
            rows.append((f"`{record[0]}`", " ".join(sentences)))
    if rows:
        yield _table(("Option", "Meaning"), rows)


def _command(name: str, command: click.Command) -> Blocks:
    """Describe a command, or each command of a group."""
    if isinstance(command, click.Group):
        for inner_name, inner in command.commands.items():
            yield from _command(f"{name} {inner_name}", inner)
        return
    assert isinstance(command, options.Command) and command.help, name
    context = click.Context(command)
    yield f"### {name}"
    yield f"```text\nrockbuild {name} {' '.join(command.collect_usage_pieces(context))}\n```"
    for paragraph in cleandoc(command.help).split("\n\n"):
        is_example = paragraph.startswith("\b\n")  # This is click's mark for lines that it must not wrap.
        yield f"```text\n{paragraph[2:]}\n```" if is_example else _markdown(paragraph)
    yield from _options_table(command.own_params, context)
    shown = [OPTIONS[each] for each in OPTIONS if command.shown & {each, SETTINGS[each].group}]
    if len(shown) == len(OPTIONS):
        yield "All [settings](settings.md) apply to this command."
    elif shown:
        yield f"Its main settings are {', '.join(_link(option, 'settings.md') for option in shown)}."


def commands_page() -> Blocks:
    yield "# Commands"
    yield (
        "This page lists every command with its arguments and its own options. `rockbuild help COMMAND` prints the "
        "same text. Every command also accepts the common options, which [Settings](settings.md) lists. "
        "[Using the command line](../commands.md) explains what all commands share."
    )
    for title, names in SECTIONS.values():
        yield f"## {title}"
        for name in names:
            command = rockbuild.get_command(click.Context(rockbuild), name)
            assert command
            yield from _command(name, command)


def _setting_default(setting: Setting) -> str:
    if setting.reader is values.switch:
        return f"`{json.dumps(setting.default)}`"
    text = setting.default_text
    return f"`{text}`" if text and " " not in text else text or "none"


def _setting(setting: Setting) -> Blocks:
    flags = re.sub(r"(-\w) ", r"\1`, `", setting.usage.removesuffix("...")).replace("/", "`, `")
    repeats = ", which may be repeated" if setting.usage.endswith("...") else ""
    undo = f". `{setting.undo.removesuffix('...')}` undoes it" if setting.undo else ""
    facts = {
        "Flag": f"`{flags}`{repeats}{undo}",
        "Variable": f"`ROCKBUILD_{setting.option.upper().replace('-', '_')}`",
        "Key in `rockbuild.toml`": f"`{setting.option}` ({_SETTING_TYPES.get(setting.reader, 'text')})",
        "Default": _setting_default(setting),
        "Saved in the build folder": "yes" if Trait.SAVED in setting.traits else "no",
    }
    yield f"### {setting.option}"
    yield _markdown(setting.help)
    yield "\n".join(f"- {label}: {fact}" for label, fact in facts.items())


def settings_page() -> Blocks:
    yield "# Settings"
    yield (
        "A setting is an option that every command accepts. You can give it as a flag, as an environment variable, "
        "or as a key in `rockbuild.toml`. The build folder saves some settings, so that later commands need not "
        "repeat them. [Using the command line](../commands.md#common-options) says which of these places wins."
    )
    for group in GROUPS:
        yield f"## {group}"
        for name in OPTIONS:
            if SETTINGS[name].group == group:
                yield from _setting(SETTINGS[name])
    yield f"## {options.OUTPUT_GROUP}"
    yield "These options are flags only. They have no variable and no key, and they are not saved."
    flags = (option for option, (group, _) in options.common_options().items() if group == options.OUTPUT_GROUP)
    yield from _options_table(flags, click.Context(rockbuild))


def _type(schema: Schema) -> str:
    """Say in words what a JSON Schema accepts."""
    if "$ref" in schema:
        return _link(_HEADINGS[schema["$ref"].rpartition("/")[2]])
    if "anyOf" in schema:
        return " or ".join(_type(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if "minimum" in schema and schema["type"] == "integer":
        return f"integer from {schema['minimum']} to {schema['maximum']}"
    entry = schema.get("additionalProperties")
    if isinstance(entry, dict) and "$ref" in entry:
        return f"table of {_type(entry)}"
    kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return schema.get("format") or " or ".join(_SCHEMA_TYPES[kind] for kind in kinds)


def _key_default(schema: Schema) -> str:
    default = schema.get("default")
    return "" if default in (None, []) or isinstance(default, dict) else f"`{json.dumps(default)}`"


def _key_rows(name: str, models: dict[str, Schema]) -> Iterator[tuple[str, ...]]:
    inherited = [item for other in _INHERITS_FROM.get(name, ()) for item in models[other]["properties"].items()]
    required = models[name].get("required", ())
    for key, schema in sorted(models[name]["properties"].items(), key=lambda item: item[0] not in required):
        if (key, schema) not in inherited:
            assert schema.get("description"), f"the key {key} of {name} needs a description"
            default = "required" if key in required else _key_default(schema)
            yield f"`{key}`", _type(schema), default, _markdown(schema["description"])


def manifest_keys_page() -> Blocks:
    head = ("Key", "Type", "Default", "Meaning")
    manifest = editor_schemas()["manifest"]
    models = manifest["$defs"] | {"Manifest": manifest}
    yield "# Manifest keys"
    yield (
        "This page lists every key of recipes, releases, sources and locks. "
        "[Recipes, releases and locks](../manifests.md) explains how these files work together. "
        "You may write one value in place of a list of one, and underscores in place of the hyphens of a key. "
        "If a key shows no default, it is empty or unset unless its meaning says otherwise."
    )
    for name in sorted(models, key=list(_HEADINGS).index):
        yield _HEADINGS[name]
        yield from map(_markdown, models[name]["description"].split("\n\n"))
        yield _table(head, _key_rows(name, models))
    yield "## Lock"
    yield (
        "A lock has the keys of a [release](#release), and fills in `recipes`, `files` and `settings`. "
        "Its `settings` table may hold these keys."
    )
    rows = []
    for name in settings_with(Trait.LOCKED):
        setting = SETTINGS[name]
        meaning = f"See the setting {_link(setting.option, 'settings.md')}." if setting.usage else setting.help
        kind = _SETTING_TYPES.get(setting.reader, "text")
        rows.append((f"`{name.replace('_', '-')}`", kind, _setting_default(setting), _markdown(meaning)))
    yield _table(head, rows)


def errors_page() -> Blocks:
    yield "# Errors"
    yield (
        "Every error has a `reason`, which is a word for programs to test. A reason keeps its meaning from one "
        "version to the next, and a later version may add reasons. [Using the command line](../commands.md#errors) "
        "says where the reason appears, and what else an error holds."
    )
    yield (
        "Exit code 1 means that a download, build or check failed. Exit code 2 means that the command or a manifest "
        "is wrong. A reason with both codes can arise in either way."
    )
    for title, reasons in tomllib.loads(REASONS.read_text()).items():
        yield f"## {title}"
        rows = ((f"`{name}`", " or ".join(map(str, each["exit"])), each["means"]) for name, each in reasons.items())
        yield _table(("Reason", "Exit code", "Meaning"), rows)


def pages() -> dict[Path, str]:
    """Return the text that each page should have, by its path."""
    notice = "<!-- ci/reference.py writes this page from the code. Do not edit it by hand. -->"
    makers = {
        "commands": commands_page,
        "settings": settings_page,
        "manifest-keys": manifest_keys_page,
        "errors": errors_page,
    }
    texts = {}
    for name, make in makers.items():
        title, *blocks = make()
        texts[CHECKOUT / f"docs/reference/{name}.md"] = "\n\n".join([title, notice, *blocks]) + "\n"
    return texts


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
