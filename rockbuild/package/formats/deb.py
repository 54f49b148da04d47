"""Write Debian packages with dpkg-deb."""

import email.utils
import gzip
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from rockbuild.basics.digests import digest_file
from rockbuild.builder.finish.elf import version_key
from rockbuild.builder.host_system import library_folders
from rockbuild.model.data import TOOLCHAIN
from rockbuild.model.events import Notice
from rockbuild.package import labels, native, parts, registration
from rockbuild.package.inputs import PackageInput
from rockbuild.package.labels import Name
from rockbuild.package.parts import BASE, Part, PartId
from rockbuild.package.rules import rules
from rockbuild.package.versions import native_version
from rockbuild.store.run import Run

_COMPRESSION = {"zstd": ["-Zzstd", "-z9"], "xz": ["-Zxz"], "gzip": ["-Zgzip", "-z6"]}
_SECTIONS = {"development": "libdevel", "debug": "debug"}
# Debian knows two forms of SONAME: NAME.so.VERSION and NAME-VERSION.so.
_VERSIONED_SONAME = re.compile(r"([\w+.-]+)\.so\.([\w.]+)|([\w+.-]+)-(\d[\w.]*)\.so")


def check(inputs: PackageInput) -> None:
    """Fail unless the host has dpkg-deb."""
    native.require_tool("deb")


def write(run: Run, inputs: PackageInput, output: Path) -> list[Path]:
    """Write one deb for each part of the tree, and return their paths."""
    all_parts = parts.divide(inputs)
    names = labels.package_names(inputs, all_parts, "deb")

    def write_part(part: Part) -> Path:
        name = names[part.id].real
        extra = {
            "DEBIAN/control": _control(run, inputs, part, names).encode(),
            f"usr/share/doc/{name}/copyright": labels.licence_text(inputs, part),
            f"usr/share/doc/{name}/changelog.Debian.gz": _changelog(inputs, name),
            f"usr/share/lintian/overrides/{name}": (TOOLCHAIN / "lintian-overrides").read_bytes(),
            **_library_files(inputs, part, names[part.id].virtual),
            **_checksum_file(inputs, part),
            **_scripts(inputs, part),
            **(registration.loader_files(inputs) if part.id == BASE else {}),
        }
        package = output / f"{name}_{inputs.full_version}_amd64.deb"
        with run.store.scratch() as scratch:
            native.stage(inputs, part, scratch / "root", extra)
            options = ["--root-owner-group", *_COMPRESSION[inputs.options.compression]]
            native.run_tool(run, inputs, ["dpkg-deb", *options, "--build", "root", package], scratch)
        return package

    return native.write_parts(run, inputs, all_parts.values(), write_part)


def _control(run: Run, inputs: PackageInput, part: Part, names: dict[PartId, Name]) -> str:
    """Return the text of a part's control file."""
    version = inputs.full_version
    depends = [f"{other} (= {version})" for other in labels.dependency_names(part, names)]
    depends += sorted(set(_host_dependencies(run, part)))
    kibibytes = 1 + sum(max(1, math.ceil(entry.size / 1024)) for entry in part.files.values())
    fields = {
        "Package": names[part.id].real,
        "Version": version,
        "Architecture": "amd64",
        "Maintainer": inputs.options.vendor,
        "Installed-Size": str(kibibytes),
        "Depends": ", ".join(depends),
        **_relations(inputs, part, names[part.id]),
        # In the section "metapackages", apt would never remove the dependencies of an old version.
        "Section": _SECTIONS.get(part.id.kind, "libs"),
        "Priority": "optional",
        "GPU-Targets": " ".join(labels.targets_of(inputs, part)),
        "Description": f"{labels.summary_of(inputs, part)}\n Part of {inputs.title}, in {inputs.prefix}.",
    }
    return "".join(f"{field}: {value}\n" for field, value in fields.items() if value)


def _relations(inputs: PackageInput, part: Part, name: Name) -> dict[str, str]:
    """Return the fields that say which packages a part stands in for, and which cannot be installed beside it."""
    provides = []
    conflicts = []
    if name.real != name.virtual:
        provides.append(f"{name.virtual} (= {inputs.full_version})")
        if part.id.kind != "latest":  # Another vendor's package may have that name, and must stay.
            conflicts.append(name.virtual)
    if claim := labels.prefix_claim(inputs, part):
        version = native_version(inputs.version)
        provides.append(f"{claim} (= {version})")
        conflicts += [f"{claim} (<< {version})", f"{claim} (>> {version})"]
    return {"Provides": ", ".join(provides), "Conflicts": ", ".join(conflicts), "Replaces": ", ".join(conflicts)}


def _changelog(inputs: PackageInput, name: str) -> bytes:
    heading = f"{name} ({inputs.full_version}) unstable; urgency=medium"
    date = email.utils.formatdate(inputs.epoch).replace("-0000", "+0000")
    text = f"{heading}\n\n  * Built from its lock.\n\n -- {inputs.options.vendor}  {date}\n"
    return gzip.compress(text.encode(), mtime=0)


def _library_files(inputs: PackageInput, part: Part, virtual_name: str) -> dict[str, bytes]:
    """Return the control files that announce a part's libraries, by their paths.

    `shlibs` tells dpkg-shlibdeps which package a program needs, and `triggers` has the loader's cache renewed.
    """
    lines = []
    for soname in sorted(part.libraries):
        if match := _VERSIONED_SONAME.fullmatch(soname):
            library, version = filter(None, match.groups())
            lines.append(f"{library} {version} {virtual_name} (>= {native_version(inputs.version)})\n")
    files = {}
    if lines:
        files["DEBIAN/shlibs"] = "".join(lines).encode()
    if part.id == BASE or labels.public_libraries(part):
        files["DEBIAN/triggers"] = b"activate-noawait ldconfig\n"
    return files


def _host_dependencies(run: Run, part: Part) -> Iterator[str]:
    """Yield the distribution's packages that a part depends on, as they are written in Depends. Some may repeat."""
    table = rules()["deb"]
    yield from (table["programs"][name] for name in part.host_programs if name in table["programs"])
    if part.glibc:
        yield f"libc6 (>= {part.glibc})"
    for library in part.host_libraries:
        package = table["libraries"].get(library) or _host_package_of(run, library)
        if package == "libstdc++6" and part.glibcxx:
            yield _libstdcxx_dependency(part.glibcxx, table["glibcxx"])
        elif package and not (package == "libc6" and part.glibc):
            yield package


def _libstdcxx_dependency(glibcxx: str, glibcxx_by_gcc: Mapping[str, str]) -> str:
    """Return the dependency on libstdc++6 for a GLIBCXX symbol version. That package has the version of its GCC."""
    gcc_versions = [gcc for gcc, symbols in glibcxx_by_gcc.items() if version_key(symbols) <= version_key(glibcxx)]
    return f"libstdc++6 (>= {gcc_versions[-1]})" if gcc_versions else "libstdc++6"


def _host_package_of(run: Run, library: str) -> str | None:
    """Ask the host's dpkg which package has a library. Warn and return None if none has."""
    listing = run.supervisor.run(["dpkg-query", "--search", "--", f"*/{library}"], env=os.environ | {"LC_ALL": "C"})
    # Other packages may have a 32-bit or private library of that name.
    usual_paths = {os.path.realpath(f"{folder}/{library}") for folder in library_folders()}
    for line in listing.output.splitlines():
        owner, _, path = line.partition(": ")
        if os.path.realpath(path) in usual_paths and " " not in owner:
            return owner.partition(":")[0]
    run.notify_once(
        Notice(f"no package of this host has {library}, so the debs cannot declare a dependency for it", warning=True)
    )
    return None


def _checksum_file(inputs: PackageInput, part: Part) -> dict[str, bytes]:
    """Return the control file that `dpkg --verify` reads, by its path, or nothing if the part has no files."""
    lines = [
        f"{digest_file(inputs.path_of(path), 'md5')}  {inputs.prefix.lstrip('/')}/{path}\n"
        for path, entry in part.files.items()
        if entry.is_file
    ]
    return {"DEBIAN/md5sums": os.fsencode("".join(lines))} if lines else {}


def _scripts(inputs: PackageInput, part: Part) -> dict[str, bytes]:
    """Return the maintainer scripts that a part needs, by their paths."""
    scripts = {"postinst": "", "prerm": registration.bytecode_removal(inputs, part)}
    if part.id == BASE and inputs.link:
        scripts["postinst"] += registration.offering_script(inputs)
        # An upgrade to another revision keeps the offer, and with it the administrator's choice.
        scripts["prerm"] += f'[ "$1" = remove ] || exit 0\n{registration.withdrawing_script(inputs)}'
    return {f"DEBIAN/{name}": os.fsencode(f"#!/bin/sh\nset -e\n{text}") for name, text in scripts.items() if text}
