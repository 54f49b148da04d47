"""Say what the package of each part is called, what it holds, and under which licence."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rockbuild.basics.errors import UsageError
from rockbuild.builder.finish.system_libraries import SYSDEPS
from rockbuild.package import parts
from rockbuild.package.inputs import PackageInput
from rockbuild.package.parts import Part, PartId
from rockbuild.package.rules import matches, rules

_SUMMARIES = {
    parts.BASE.component: "The folders and the list of contents",
    parts.VENDORED.component: "Private copies of system libraries",
    parts.COMPILER_VENDORED.component: "Private copies of the system libraries that the compilers load",
    parts.EVERYTHING.component: "All components, with their development files",
    parts.RUNTIME.component: "All that programs need in order to run",
    parts.DEVELOPMENT.component: "All that programs need in order to be compiled and run",
}
_SUMMARY_ENDINGS = {
    "libraries": ", libraries that programs load",
    "headers": ", headers for compiling at run time",
    "development": ", development files",
    "debug": ", debug symbols",
    "latest": ", newest version",
}
_METAPACKAGES = ("meta", "latest")


class Name(NamedTuple):
    """The two names of a part's package. They are the same unless the part differs between sets of targets."""

    real: str  # This one ends in the targets.
    virtual: str  # The package provides this one.


def package_names(inputs: PackageInput, part_ids: Iterable[PartId], format_name: str) -> dict[PartId, Name]:
    """Return the names of each part's package in the format "deb" or "rpm"."""
    names: dict[PartId, Name] = {}
    for part_id in part_ids:
        virtual = _virtual_name(inputs, part_id, format_name)
        if any(name.virtual == virtual for name in names.values()):
            hint = f"rename the component {part_id.component}"
            raise UsageError("duplicate", f"two packages would be named {virtual}", hint=hint)
        has_targets = inputs.targets_label and parts.varies_with_targets(inputs, part_id.component)
        names[part_id] = Name(f"{virtual}-{inputs.targets_label}" if has_targets else virtual, virtual)
    return names


def _virtual_name(inputs: PackageInput, part_id: PartId, format_name: str) -> str:
    """Return a part's name without the targets. The version is in it, so that versions install side by side."""
    suffixes = rules()[format_name]["suffixes"]
    version = "" if part_id.kind == "latest" else inputs.version.replace("~", "-")
    word = part_id.component.strip("()").lower().replace("_", "-")
    if part_id.kind in _METAPACKAGES:  # The version comes last, so that no component can have the same name.
        use = None if part_id.component == parts.EVERYTHING.component else suffixes.get(word, word)
        return "-".join(filter(None, [inputs.options.name, use])) + version
    return "-".join(filter(None, [inputs.options.name + version, word, suffixes.get(part_id.kind)]))


def prefix_claim(inputs: PackageInput, part: Part) -> str | None:
    """Return the name by which a part claims a prefix that other versions would use too, or None if it claims none.

    The part provides that name in its own version, and conflicts with it in every other. Otherwise two versions would
    own the same files, and an upgrade would fail halfway.
    """
    if not part.files or inputs.version in inputs.prefix:
        return None
    return "-".join([inputs.options.name, "in", *re.findall(r"[a-z0-9]+", inputs.prefix.lower())])


def dependency_names(part: Part, names: dict[PartId, Name]) -> list[str]:
    """Return the names of the packages that a part depends on.

    A package for some targets names those for the same targets, or a repository could offer it those of another GPU.
    The parts of no component come first, since apt takes any provider for a name that nothing has settled yet.
    """
    own = names[part.id]
    others = [names[other] for other in sorted(part.depends, key=lambda each: (each.component[0] != "(", each))]
    return [other.virtual if own.real == own.virtual else other.real for other in others]


def public_libraries(part: Part) -> dict[str, str]:
    """Return the paths, by SONAME, of a part's libraries that may stand in for the distribution's own."""
    return {soname: path for soname, path in sorted(part.libraries.items()) if not matches(path, "private")}


def summary_of(inputs: PackageInput, part: Part) -> str:
    """Return the one-line description of a part."""
    name = part.id.component
    text = _SUMMARIES.get(name) or inputs.components[name].summary or name
    one_line = " ".join(text.split()) or name
    return one_line + _SUMMARY_ENDINGS.get(part.id.kind, "")


def targets_of(inputs: PackageInput, part: Part) -> list[str]:
    """Return the GPU targets of a part's component, or those of the tree if it belongs to no component."""
    return inputs.components.get(part.id.component, inputs.stack).targets


def licence_of(inputs: PackageInput, part_id: PartId) -> str:
    """Return a part's licence as an SPDX expression. A metapackage has the licences of all components."""
    components = [
        component
        for name, component in inputs.components.items()
        if part_id.kind in _METAPACKAGES or name == part_id.component
    ]
    stated = sorted({" ".join(component.license.split()) for component in components if component.license})
    if len(stated) > 1:
        return " AND ".join(f"({licence})" if " " in licence else licence for licence in stated)
    return stated[0] if stated else "LicenseRef-See-Licence-Files"


def licence_files(inputs: PackageInput, component: str) -> list[str]:
    """Return the paths of the licence texts that a component installed, or those of the bundled libraries."""

    def component_of(path: str) -> str | None:
        return parts.VENDORED.component if path.startswith(SYSDEPS + "/") else inputs.owner(path)

    return [
        path
        for path, entry in sorted(inputs.tree.items())
        if entry.is_file and component_of(path) == component and matches(path, "licences")
    ]


def licence_text(inputs: PackageInput, part: Part) -> bytes:
    """Return a part's copyright file: the name of its licence, followed by each of its licence texts."""
    texts = [f"Licence: {licence_of(inputs, part.id)}\n".encode()]
    for path in licence_files(inputs, part.id.component):
        texts.append(os.fsencode(f"\n==> {path} <==\n") + Path(inputs.path_of(path)).read_bytes())
    return b"".join(texts)
