"""Make the system of a container image from the Debian packages that the package lock pins. No script of them runs."""

from collections.abc import Iterable

from rockbuild.basics.errors import UsageError
from rockbuild.builder.finish.elf import version_key
from rockbuild.model.toolchains import build_root_spec
from rockbuild.package.inputs import PackageInput
from rockbuild.package.parts import Part
from rockbuild.package.rules import rules
from rockbuild.store.tree import FOLDER, Tree, link_to, normalised, without

_EMPTY_FOLDERS = ("dev", "opt", "proc", "root", "sys", "tmp", "var/tmp")


def require_fit(inputs: PackageInput, parts: Iterable[Part]) -> None:
    """Refuse parts that need more of the system than an image's base has."""
    spec = build_root_spec()
    lacking = {f"{name}, from --system" for name, component in inputs.components.items() if component.system}
    for part in parts:
        lacking |= part.host_libraries - rules()["deb"]["libraries"].keys()
        for library, needed, newest in (("GLIBC", part.glibc, spec.glibc), ("GLIBCXX", part.glibcxx, spec.glibcxx)):
            if needed and version_key(needed) > version_key(newest):
                lacking.add(f"{library}_{needed}")
    if lacking:
        message = "the ROCm tree needs files of this host that a container image would lack"
        hint = "build it in the sandbox, without --system and --system-libraries"
        raise UsageError("stale-tree", message, hint=hint, details=sorted(lacking))


def base_tree(inputs: PackageInput, parts: Iterable[Part], contents: str) -> Tree:
    """Return the files of a system on which these parts work. They are fetched into the store if need be."""
    roots = inputs.build_roots
    names = _package_names(parts, contents)
    tree: Tree = dict.fromkeys(_EMPTY_FOLDERS, FOLDER)
    for files in roots.packages(names).values():
        tree |= files
    for path, target in rules()["oci"]["links"].items():
        if target in tree:
            tree[path] = link_to(target, path)
    # Vulnerability scanners learn from dpkg's list what an image holds.
    status = "".join(
        f"Package: {package.name}\nStatus: install ok installed\nArchitecture: amd64\nVersion: {package.version}\n\n"
        for package in roots.lock.closure(names)
    )
    for path, text in (rules()["oci"]["files"] | {"var/lib/dpkg/status": status}).items():
        tree[path] = roots.store.add_bytes(text.encode())
    return normalised(without(tree, rules()["oci"]["unused"]), "the image's base")


def _package_names(parts: Iterable[Part], contents: str) -> tuple[str, ...]:
    """Return the Debian packages of an image's base, apart from their dependencies."""
    known = rules()["deb"]
    names = {*rules()["oci"]["runtime"], *rules()["oci"][contents]}
    for part in parts:
        names.update(known["libraries"][library] for library in part.host_libraries)
        names.update(known["programs"][program] for program in part.host_programs if program in known["programs"])
    return tuple(sorted(names))
