"""Write RPM packages with rpmbuild."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from rockbuild.builder.finish.elf import defined_versions
from rockbuild.package import labels, native, parts, registration
from rockbuild.package.inputs import PackageInput
from rockbuild.package.labels import Name
from rockbuild.package.parts import BASE, Part, PartId
from rockbuild.package.rules import rules
from rockbuild.package.versions import native_version
from rockbuild.store.run import Run
from rockbuild.store.tree import FOLDER, all_folders

_SUMMARY_WIDTH = 79
# The files are finished, so nothing may strip or rewrite them. Nothing may come from this host or its clock.
_MACROS = {
    **dict.fromkeys(("debug_package", "__os_install_post", "__arch_install_post", "__spec_install_post"), "%{nil}"),
    "_changelog_trimage": "0",
    "_changelog_trimtime": "0",
    "_build_id_links": "none",
    "_buildhost": "rockbuild",
    "_binary_payload": "w9.zstdio",
    "source_date_epoch_from_changelog": "0",
    "use_source_date_epoch_as_buildtime": "1",
    "clamp_mtime_to_source_date_epoch": "1",
    "build_mtime_policy": "clamp_to_source_date_epoch",
}


def check(inputs: PackageInput) -> None:
    """Fail unless the host has rpmbuild."""
    native.require_tool("rpm")


def write(run: Run, inputs: PackageInput, output: Path) -> list[Path]:
    """Write one rpm for each part of the tree, and return their paths."""
    all_parts = parts.divide(inputs)
    names = labels.package_names(inputs, all_parts, "rpm")
    folder_owners = _folder_owners(all_parts)
    for folder, owner in folder_owners.items():
        if owner == BASE:  # A package can own only the folders that are staged for it.
            all_parts[BASE].files.setdefault(folder, FOLDER)

    def write_part(part: Part) -> Path:
        name = names[part.id].real
        licence = f"usr/share/licenses/{name}/LICENSE"
        folders = sorted(folder for folder, owner in folder_owners.items() if owner == part.id)
        loader_files = registration.loader_files(inputs) if part.id == BASE else {}
        spec = _spec_header(inputs, part, names) + _files_section(inputs, part, folders, licence)
        spec += "".join(f"/{path}\n" for path in loader_files)
        package = output / f"{name}-{inputs.full_version}.x86_64.rpm"
        with run.store.scratch() as scratch:
            native.stage(inputs, part, scratch / "root", {licence: labels.licence_text(inputs, part), **loader_files})
            (scratch / "part.spec").write_text(spec, encoding="utf-8")
            for section, script in _scripts(inputs, part).items():
                (scratch / section).write_bytes(os.fsencode(script))
            _run_rpmbuild(run, inputs, scratch)
            (built,) = scratch.glob("RPMS/**/*.rpm")
            shutil.move(built, package)
        return package

    return native.write_parts(run, inputs, all_parts.values(), write_part)


def _run_rpmbuild(run: Run, inputs: PackageInput, folder: Path) -> None:
    """Build the `part.spec` in a folder. The package appears below RPMS/ there."""
    # rpmbuild cannot work under a path with a space or a percent sign, so it is given a link to the folder.
    with tempfile.TemporaryDirectory() as temporary:
        link = Path(temporary, "top")
        link.symlink_to(folder)
        command = ["rpmbuild", "-bb", "--nodeps", "--target=x86_64"]
        for macro in ("_topdir", "_tmppath", "_dbpath"):
            command += ["--define", f"{macro} {link}"]
        native.run_tool(run, inputs, [*command, "part.spec"], link)


def _folder_owners(all_parts: Mapping[PartId, Part]) -> dict[str, PartId]:
    """Return the owner of each folder: the one part that uses it, or else the base part, on which all depend."""
    owners: dict[str, PartId] = {}
    for part in all_parts.values():
        for folder in all_folders(part.files):
            owners[folder] = BASE if folder in owners else part.id
    return owners


def _without_macros(text: str) -> str:
    """Replace each percent sign with the full-width one. rpm expands some tags twice, so no escape is safe."""
    return text.replace("%", "\uff05")


def _tag_value(text: str) -> str:
    """Make a text safe as the value of a tag, where a final backslash would continue the line."""
    return _without_macros(text).rstrip("\\")


def _spec_header(inputs: PackageInput, part: Part, names: dict[PartId, Name]) -> str:
    """Return all of a part's spec file but its list of files."""
    lines = [f"%define {name} {value}" for name, value in _MACROS.items()]
    lines += [f"{tag}: {value}" for tag, value in _tags(inputs, part, names)]
    lines += ["%description", f"Part of {inputs.title}, in {inputs.prefix}."]
    if targets := labels.targets_of(inputs, part):
        lines.append(f"GPU targets: {' '.join(targets)}")
    lines += ["%install", 'mkdir -p "$RPM_BUILD_ROOT"', 'cp -al "%{_topdir}/root/." "$RPM_BUILD_ROOT"']
    lines += [f"%{name} -f %{{_topdir}}/{name}" for name in _scripts(inputs, part)]
    day = time.strftime("%a %b %d %Y", time.gmtime(inputs.epoch))
    vendor = _without_macros(inputs.options.vendor)
    lines += ["%changelog", f"* {day} {vendor} - {inputs.full_version}", "- Built from its lock.", ""]
    return "\n".join(lines)


def _tags(inputs: PackageInput, part: Part, names: dict[PartId, Name]) -> list[tuple[str, str]]:
    """Return the tags of a part's spec file, with their values."""
    name, virtual_name = names[part.id]
    summary = labels.summary_of(inputs, part)
    if len(summary) > _SUMMARY_WIDTH:
        summary = summary[: _SUMMARY_WIDTH - 3] + "..."
    dependencies = labels.dependency_names(part, names)
    tags = [
        ("Name", name),
        ("Version", native_version(inputs.version)),
        ("Release", inputs.options.revision),
        ("Summary", _tag_value(summary)),
        ("Group", "Development/Libraries"),
        ("Packager", _tag_value(inputs.options.vendor)),
        ("License", _tag_value(labels.licence_of(inputs, part.id))),
        ("Vendor", _tag_value(inputs.options.vendor)),
        ("AutoReqProv", "no"),
        *(("Requires", f"{dependency} = {inputs.full_version}") for dependency in dependencies),
        *(("Requires", requirement) for requirement in sorted(_host_requirements(part))),
        *(("Provides", f"{virtual_name}({target})") for target in labels.targets_of(inputs, part)),
        *(("Provides", library) for library in _provided_libraries(inputs, part)),
    ]
    if name != virtual_name:
        tags.append(("Provides", f"{virtual_name} = {inputs.full_version}"))
        if part.id.kind != "latest":  # Another vendor's package may have that name, and must stay.
            tags.append(("Conflicts", virtual_name))
    if claim := labels.prefix_claim(inputs, part):
        version = native_version(inputs.version)
        tags.append(("Provides", f"{claim} = {version}"))
        tags.append(("Conflicts", f"{claim} < {version}, {claim} > {version}"))
    if part.id == BASE and inputs.link:
        tags.append(("Requires(post,postun)", "/usr/sbin/update-alternatives"))
    return tags


def _scripts(inputs: PackageInput, part: Part) -> dict[str, str]:
    """Return the scriptlets that a part needs, by their names, as rpmbuild must read them."""
    scripts = {"post": "", "preun": registration.bytecode_removal(inputs, part), "postun": ""}
    if part.id == BASE and inputs.link:
        scripts["post"] += registration.offering_script(inputs)
        # rpm installs a replacement before it removes the package that is replaced.
        scripts["postun"] += f"if {registration.is_removed_test(inputs)}; then\n"
        scripts["postun"] += f"{registration.withdrawing_script(inputs)}fi\n"
    if part.id == BASE or labels.public_libraries(part):
        scripts["post"] += "/sbin/ldconfig\n"
        scripts["postun"] += "/sbin/ldconfig\n"
    return {name: text.replace("%", "%%") for name, text in scripts.items() if text}


def _provided_libraries(inputs: PackageInput, part: Part) -> Iterator[str]:
    """Yield a part's public libraries and their symbol versions, as rpmbuild spells what a program requires."""
    if inputs.sanitizer:  # dnf must not choose it for an ordinary program.
        return
    for soname, path in labels.public_libraries(part).items():
        for version in ["", *defined_versions(inputs.path_of(path))]:
            capability = f"{soname}({version})(64bit)"
            if re.fullmatch(r"[\w.+()-]+", capability):
                yield capability


def _host_requirements(part: Part) -> Iterator[str]:
    """Yield what a part requires of the distribution, as it is written in Requires."""
    programs = rules()["rpm"]["programs"]
    yield from (programs[name] for name in part.host_programs if name in programs)
    yield from (f"{name}()(64bit)" for name in part.host_libraries if re.fullmatch(r"[\w.+-]+", name))
    if part.glibc:
        yield f"glibc >= {part.glibc}"
    if part.glibcxx:
        yield f"libstdc++.so.6(GLIBCXX_{part.glibcxx})(64bit)"


def _files_section(inputs: PackageInput, part: Part, folders: list[str], licence: str) -> str:
    """Return the %files section, which lists a part's licence, the folders that it owns, and its files."""

    def pattern(path: str) -> str:
        installed = f"{inputs.prefix}/{path}".rstrip("/")
        if re.fullmatch(r"[\w./+@,=()& -]+", installed, re.ASCII):  # A pattern would miss a link to another package.
            return f'"{installed}"'
        # rpm's escapes differ between versions. Only this package's files are there to match, so a ? will do.
        return re.sub(rb"[^\w./+@,=-]", b"?", os.fsencode(installed)).decode()

    if inputs.shares_prefix:  # The distribution's packages own the prefix and the folders just below it.
        folders = [folder for folder in folders if "/" in folder or folder.startswith(".")]
    elif part.id == BASE:
        folders = ["", *folders]  # The empty path is the prefix itself.
    lines = ["%files", "%defattr(-,root,root,-)", f"%dir /{os.path.dirname(licence)}", f"%license /{licence}"]
    lines += [f"%dir {pattern(folder)}" for folder in folders]
    lines += [pattern(path) for path, entry in part.files.items() if entry != FOLDER]
    return "\n".join([*lines, ""])
