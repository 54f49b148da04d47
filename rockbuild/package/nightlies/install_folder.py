"""Keep `install/FAMILY` up to date: the addresses that never change, from which users install a family's nightlies."""

import re
from dataclasses import dataclass, field
from typing import Literal

from rockbuild.basics.digests import digest_bytes, digest_json
from rockbuild.basics.errors import UsageError
from rockbuild.basics.processes import Supervisor
from rockbuild.package.inputs import PackageOptions
from rockbuild.package.nightlies.package_indexes import PackageIndexes
from rockbuild.package.nightlies.records import STATE_FOLDER
from rockbuild.package.nightlies.repository import NightlyRepository
from rockbuild.package.nightlies.storage import Storage, foreign_file, read_record, record_bytes
from rockbuild.package.nightlies.tools import GpgKey

_PUBLIC_KEY = "key.asc"
_HAS_STABLE_ADDRESS = re.compile(r"[^/]+\.(tar|tar\.zst|tar\.xz|tar\.gz|lock)")
_NAMED_BY_DIGEST = re.compile(r"/[0-9a-f]{64}")


@dataclass
class _Written:
    """The record of what rockbuild has written into one family's folder."""

    ours: list[str] = field(default_factory=list)  # A file is listed here before it is written.
    current: list[str] = field(default_factory=list)  # The last complete update wrote these.
    made_from: str = ""  # This is a digest of that update's nightlies and key.
    format: Literal[1] = 1


class InstallFolder:
    """One family's package repositories, and the aliases of its latest tarballs and lockfile."""

    def __init__(self, storage: Storage, label: str) -> None:
        self._storage = storage
        self._label = label
        self._folder = f"install/{label}"
        self._record_name = f"{STATE_FOLDER}/install/{label}.json"

    def _record(self) -> _Written:
        return read_record(self._storage, self._record_name, _Written) or _Written()

    def check(self, *, has_key: bool) -> None:
        """Fail if the folder is someone else's, or if signed repositories would lose their signatures."""
        storage = self._storage
        if storage.read("install"):  # It is a file.
            raise foreign_file(storage, "install")
        present = storage.files(self._folder)
        if present and not self._record().ours:
            raise foreign_file(storage, self._folder)
        if _PUBLIC_KEY in present and not has_key:
            message = f"the repositories in {storage.address(self._folder)} are signed, and no key is given"
            raise UsageError("bad-key", message, hint=f"add --gpg-key, or remove {_PUBLIC_KEY} there to stop signing")

    def refuse_another_key(self, key: GpgKey) -> None:
        """Fail if subscribers could not check this key's signatures with the public key that they were given."""
        name = f"{self._folder}/{_PUBLIC_KEY}"
        published = self._storage.read(name)
        if published and not key.is_covered_by(published):
            message = "--gpg-key is not the published key, so apt and dnf would reject the repositories that it signs"
            hint = (
                f"sign with the key in {self._storage.address(name)}. To change keys, remove that file, "
                "publish again, and have every subscriber download the new one"
            )
            raise UsageError("bad-key", message, hint=hint)

    def has_signable_repository(self) -> bool:
        """Return whether the folder has an apt or dnf repository."""
        return any(path.startswith(("apt/", "dnf/")) for path in self._record().current)

    def update(self, repository: NightlyRepository, supervisor: Supervisor, key: GpgKey | None) -> None:
        """Make the folder offer the family's good nightlies. The caller holds the storage's lock."""
        storage = self._storage
        good = repository.good(self._label)
        nightlies = {nightly.name: repository.checksums(nightly.name) for nightly in good}
        made_from = digest_json([nightlies, key and digest_bytes(key.public_key)])
        before = self._record()
        present = set(storage.files(self._folder))
        if before.made_from == made_from and present.issuperset(before.current):
            return
        files = _repository_files(PackageIndexes(storage, nightlies, supervisor, key))
        aliases = {
            path.replace(latest.version, "latest"): f"{latest.name}/{path}"
            for latest in good[:1]
            for path in filter(_HAS_STABLE_ADDRESS.fullmatch, nightlies[latest.name])
        }
        current = {*files, *aliases}
        if foreign := (current & present).difference(before.ours):
            raise foreign_file(storage, f"{self._folder}/{min(foreign)}")

        ours = current.union(before.ours)
        storage.write(self._record_name, record_bytes(_Written(sorted(ours), before.current)))
        for path, content in files.items():
            storage.write(f"{self._folder}/{path}", content)
        for path, file in aliases.items():
            storage.alias(f"{self._folder}/{path}", file)
        # Someone may have just read the earlier index, so the lists that it names stay for one more update.
        kept = current.union(filter(_NAMED_BY_DIGEST.search, before.current))
        for path in sorted(ours - kept):
            storage.delete(f"{self._folder}/{path}")
        storage.write(self._record_name, record_bytes(_Written(sorted(kept), sorted(current), made_from)))

    def instructions(self) -> dict[str, list[str]]:
        """Return the shell commands that install the latest nightly, for each tool. $NIGHTS is the storage's URL."""
        paths = self._record().current
        url = f"$NIGHTS/{self._folder}"
        name = PackageOptions().name
        # The metapackage that follows new versions is named like the lockfile, but without a version.
        stems = (path.removesuffix(".lock") for path in paths if path.endswith(".lock"))
        package = next(stems, name).replace("-latest", "")
        is_signed = _PUBLIC_KEY in paths
        lines: dict[str, list[str]] = {}
        if "apt/Release" in paths:
            keyring = f"/etc/apt/keyrings/{name}-nightly.asc"
            trust = f"signed-by={keyring}" if is_signed else "trusted=yes"
            fetch_key = f'sudo install -d /etc/apt/keyrings && sudo curl -fsSL -o {keyring} "{url}/{_PUBLIC_KEY}"'
            source = f"deb [arch=amd64 {trust}] $NIGHTS {self._folder}/apt/"
            lines["apt"] = [
                *([fetch_key] if is_signed else []),
                f'echo "{source}" | sudo tee /etc/apt/sources.list.d/{name}-nightly.list',
                f"sudo apt-get update && sudo apt-get install {package}",
            ]
        if "dnf/repodata/repomd.xml" in paths:
            # The signature is on the metadata, which holds the digest of each package.
            trust = f' repo_gpgcheck=1 "gpgkey={url}/{_PUBLIC_KEY}"' if is_signed else ""
            settings = f"'[{name}-nightly]' name={name}-nightly \"baseurl={url}/dnf\" gpgcheck=0{trust}"
            lines["dnf"] = [
                f"printf '%s\\n' {settings} | sudo tee /etc/yum.repos.d/{name}-nightly.repo",
                f"sudo dnf install --refresh {package}",
            ]
        for path in paths:
            if project := re.fullmatch(r"pip/([\w-]+)/index\.html", path):
                # Unlike --index-url, this also works on a server that gives no page for a folder, as S3 does not.
                lines["pip"] = [f'pip install --upgrade --pre --no-index --find-links "{url}/{path}" {project[1]}']
            elif _HAS_STABLE_ADDRESS.fullmatch(path) and not path.endswith(".lock"):
                lines.setdefault("tarball", []).append(f'curl -fLO "{url}/{path}"')
        return lines


def _repository_files(indexes: PackageIndexes) -> dict[str, bytes]:
    """Return the files of all package repositories, in the order in which they must be written."""
    by_tool = {"apt": indexes.apt(), "dnf": indexes.dnf(), "pip": indexes.pip()}
    files = {}
    if indexes.key and (by_tool["apt"] or by_tool["dnf"]):
        files[_PUBLIC_KEY] = indexes.key.public_key
    for tool, contents in by_tool.items():
        files |= {f"{tool}/{path}": content for path, content in contents.items()}
    return files
