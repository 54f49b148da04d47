"""Change how one ELF file is linked: with patchelf where a table must grow, and otherwise in place."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rockbuild.builder.finish import elf_edits
from rockbuild.builder.finish.elf import Elf
from rockbuild.builder.finish.symbols import as_one_string, rename


@dataclass(frozen=True, kw_only=True)
class Edit:
    """All that is to change in one ELF file. Each method takes the `Elf` that describes the file before."""

    soname: str | None  # With None it stays as it is.
    run_path: tuple[str, ...]
    renamed: dict[str, str]  # It has the new name of a needed library, by the old one.
    added: tuple[str, ...]  # These and the next are needed libraries.
    dropped: tuple[str, ...]
    symbols: dict[int, str]  # It has the new name of a dynamic symbol, by its number.
    unversioned: frozenset[int]  # These imports are to take any version.

    def leaves_alone(self, elf: Elf) -> bool:
        """Return whether the file is already as it should be."""
        return not (self._calls(elf) or self.unversioned or elf.run_path_yields)

    def apply(self, elf: Elf, file: Path, patchelf: Callable[[list[str]], None]) -> None:
        """Edit a file, which lies in a scratch folder. `patchelf` runs that program there with the given arguments."""
        if self.unversioned:
            elf_edits.clear_versions(file, self.unversioned)
        (file.parent / "names").write_bytes(as_one_string(self.symbols))
        calls = self._calls(elf)
        for arguments in calls:
            # ext4 writes a file to the disk at once if it is truncated or replaced, so each call makes a new one.
            earlier = file.rename(file.with_name("earlier"))
            patchelf([*arguments, "--output", file.name, earlier.name])
            if not file.exists():  # It did nothing, which `took` will find.
                shutil.copyfile(earlier, file)
            shutil.copymode(earlier, file)
            earlier.unlink()
        if self.symbols:
            rename(file, self.symbols)
        if calls:
            elf_edits.drop_abandoned_segments(file)
        elf_edits.put_run_path_first(file)

    def took(self, elf: Elf, after: Elf) -> bool:
        """Return whether the edited file is linked as it should be."""
        needed = {self.renamed.get(name, name) for name in elf.needed if name not in self.dropped} | {*self.added}
        found = (set(after.needed), after.soname, after.run_path)
        keeps_versions = bool(self.unversioned) or after.versions == elf.versions
        return found == (needed, self.soname or elf.soname, self.run_path) and keeps_versions

    def _calls(self, elf: Elf) -> list[list[str]]:
        """Return the arguments of each call to patchelf.

        Each call makes one kind of edit, since patchelf has damaged files when given several.
        """
        calls = [["--remove-needed", name] for name in self.dropped]
        if self.soname:
            calls.append(["--set-soname", self.soname])
        if self.renamed:
            calls.append([word for pair in self.renamed.items() for word in ("--replace-needed", *pair)])
        calls += [["--add-needed", name] for name in self.added]
        if self.run_path != elf.run_path:
            calls.append(["--set-rpath", ":".join(self.run_path)] if self.run_path else ["--remove-rpath"])
        if self.symbols:  # These two leave the text of the file "names" behind in the string table.
            calls += [["--add-needed", "@names"], ["--remove-needed", "@names"]]
        return calls
