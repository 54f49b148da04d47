"""This module models the [source] table of a manifest, which says where a component's files come from."""

import posixpath
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from rockbuild.model.fields import (
    Commit,
    InnerPath,
    InnerPaths,
    Location,
    Locations,
    Name,
    Names,
    OneOrMany,
    Patterns,
    Sha1,
    Sha256,
    Table,
    Version,
    absolute_path,
    inner_path,
)

# The key that a source has decides which kind in sources/kinds/ handles it.
_KIND_OF_KEY = {
    "url": "archive",
    "debian": "archive",
    "git": "git",
    "path": "folder",
    "packages": "packages",
    "toolchain": "toolchain",
}


class DebianFile(Table):
    """The `debian` table of a source says where the archive is found in a Debian mirror."""

    suite: Name = Field(description="The Debian suite that has the package, such as `bookworm`.")
    package: Name = Field(
        description="The name of the source package, or of the binary package if the file is a `.deb`."
    )
    version: Version = Field(description="The package's version in Debian.")
    path: InnerPath = Field(description="The file's path in a mirror, starting with `pool/`.")
    sha1: Sha1 = Field(description="The file's SHA-1 checksum, under which Debian's snapshot service keeps it.")


class Source(Table):
    """A source says where a component's files come from.

    It has exactly one of `url` or `debian` (an archive, which may have both), `git`, `path`, `packages`
    and `toolchain`.
    """

    url: Locations = Field(
        (), description="The address of a tar, zip or deb archive. Several addresses are tried in order."
    )
    debian: DebianFile | None = Field(None, description="The archive's place in Debian.")
    sha256: Sha256 | None = Field(None, description="The archive's SHA-256 checksum. Every archive needs one.")
    strip: bool = Field(True, description="Whether to drop the top folder of an archive that has only one.")
    git: Location | None = Field(None, description="The URL or path of a git repository.")
    commit: Commit | None = Field(None, description="The full ID of the commit to take from `git`.")
    branch: Location | None = Field(
        None, description="The branch of `git` whose newest commit `rockbuild nightly` takes."
    )
    submodules: bool | InnerPaths = Field(
        True,
        description="Which git submodules to take: all (`true`), none (`false`), or only those in a list of folders.",
    )
    path: Location | None = Field(
        None,
        description="A local folder, relative to this file. rockbuild ignores version control, build folders and "
        "editors' files in it: `.vscode`, `.idea`, `.zed`, swap files and `NAME~`.",
    )
    packages: Names = Field(
        (), description="Binary Debian packages of the build-root lock, which are unpacked together."
    )
    toolchain: Name | None = Field(
        None,
        description="The name of a folder of `toolchain/`. A file in your own `toolchain/` replaces the bundled file "
        "of that name. A lock holds the folder's files.",
    )
    subdir: InnerPath = Field(".", description="The one folder of the source to take.")
    exclude: Patterns = Field((), description="Patterns of paths to leave out. They apply before `layout`.")
    layout: dict[InnerPath, InnerPath] = Field(
        {}, description='The only paths to take, each with its new place, as `"old" = "new"`.'
    )
    into: InnerPath = Field(".", description="The folder of the component's source in which these files are placed.")

    @field_validator("submodules", mode="before")
    @classmethod
    def _folders_or_switch(cls, value: Any) -> Any:
        """Check a list of folders here, because pydantic's error for the union would speak only of true and false."""
        if value == "" or (isinstance(value, list) and not all(isinstance(each, str) and each for each in value)):
            raise ValueError("expected true, false or a list of folders")
        if isinstance(value, str):
            return inner_path(value)
        return [inner_path(each) for each in value] if isinstance(value, list) else value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        archive = bool(self.url or self.debian)
        if len({kind for key, kind in _KIND_OF_KEY.items() if getattr(self, key)}) != 1:
            raise ValueError("a source needs exactly one of url (or debian), git, path, packages and toolchain")
        if archive != bool(self.sha256):
            raise ValueError("an archive needs its sha256" if archive else "sha256 goes with url or debian")
        if bool(self.git) != bool(self.commit or self.branch):
            raise ValueError("a git source needs its commit" if self.git else "commit and branch go with git")
        if isinstance(self.submodules, tuple) and not self.git:
            raise ValueError("a list of submodules goes with git")
        return self

    @property
    def kind(self) -> str:
        """The name of its kind in sources/kinds/."""
        return next(kind for key, kind in _KIND_OF_KEY.items() if getattr(self, key))

    @property
    def folders_taken(self) -> list[str]:
        """The paths in the fetched files that `subdir` and `layout` select."""
        return [posixpath.normpath(f"{self.subdir}/{path}") for path in self.layout or ["."]]

    def with_absolute_paths(self, folder: Path) -> dict[str, Any]:
        """Return the source's table as it was written, but with local paths made absolute.

        They are relative to `folder`, which holds the manifest that names them.
        """
        written = self.model_dump(by_alias=True, exclude_unset=True)
        if self.path:
            written["path"] = str(absolute_path(self.path, folder))
        if self.git and not re.match(r"[^/]+:", self.git):
            written["git"] = str(absolute_path(self.git, folder))
        if self.url:
            written["url"] = [url if "://" in url else absolute_path(url, folder).as_uri() for url in self.url]
        return written


Sources = Annotated[tuple[Source, ...], OneOrMany]
