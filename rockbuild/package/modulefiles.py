"""Modulefiles for Lmod and for Environment Modules."""

import json
import re

from rockbuild.dist.environment import search_paths
from rockbuild.model.toolchains import tree_homes
from rockbuild.package.product import Product


def modulefiles(product: Product) -> dict[str, bytes]:
    name = product.choices.name
    calls = [
        ("whatis", f"{product.title} for {', '.join(product.stack.targets) or 'no GPU target'}"),
        ("conflict", name),  # two versions in one shell would mix their libraries
        *(("setenv", *pair) for pair in tree_homes(product.prefix).items()),
        *(
            ("prepend_path", variable, folder)
            for variable, folders in search_paths(product.prefix, product.stack.libdir).items()
            for folder in reversed(folders)
        ),
    ]
    lua = [f"{call}({', '.join(json.dumps(word, ensure_ascii=False) for word in words)})" for call, *words in calls]
    commands = {"whatis": "module-whatis", "prepend_path": "prepend-path"}
    tcl = [" ".join([commands.get(call, call), *map(_tcl_word, words)]) for call, *words in calls]
    return {
        f"modulefiles/{name}/{product.version}.lua": "\n".join([*lua, ""]).encode(),
        f"modulefiles/{name}/{product.version}": "\n".join(["#%Module1.0", *tcl, ""]).encode(),
    }


def _tcl_word(text: str) -> str:
    return text if re.fullmatch(r"[\w./+-]+", text) else '"' + re.sub(r'[\\"$\[\]]', r"\\\g<0>", text) + '"'
