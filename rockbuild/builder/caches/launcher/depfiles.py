"""Make-style dependency files, in clang's dialect."""

import re


def parse(text: str) -> list[str]:
    """Return the prerequisites in a depfile. It must have one rule, whose target holds no colon."""
    body = text.partition(":")[2].replace(" \\\n", " ")
    words = re.findall(r"(?:\\[ #]|[^ \n])+", body)
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


def render(targets: list[str], prerequisites: list[str]) -> str:
    """Return the text of a depfile with one rule. `targets` must already be quoted, as for clang's -MT."""
    escaped = [path.replace(" ", "\\ ").replace("#", "\\#").replace("$", "$$") for path in prerequisites]
    return " \\\n  ".join([" ".join(targets) + ":", *escaped]) + "\n"
