"""Make-style dependency files, in clang's dialect."""

import re


def parse(text: str) -> list[str]:
    """The prerequisites of a file with one rule, whose target holds no colon."""
    body = text.partition(":")[2].replace(" \\\n", " ")
    words = re.findall(r"(?:\\[ #]|[^ \n])+", body)
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


def render(targets: list[str], prerequisites: list[str]) -> str:
    """`targets` come already quoted, as clang's -MT takes them."""
    escaped = [re.sub(r"([ #])", r"\\\1", path).replace("$", "$$") for path in prerequisites]
    return " \\\n  ".join([" ".join(targets) + ":", *escaped]) + "\n"
