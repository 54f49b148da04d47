"""Everything that a user chooses about a build."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rockbuild.basics.errors import UsageError
from rockbuild.model.folders import Folders

DEFAULT_MANIFEST = "rocm-6.4-llvm22"
DEFAULT_HOST_PATH = "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin"
DEFAULT_EPOCH = 946_684_800
SYSTEM_PREFIX = "/usr"
SNAPSHOT_SERVICE = "https://snapshot.debian.org"
_FLAG_VARIABLES = ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS")


def default_cache_dir() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("rockbuild")


def is_manifest_path(reference: str) -> bool:
    return os.sep in reference or reference.endswith((".toml", ".lock"))


@dataclass(frozen=True)
class Origin:
    """How the command line came by its settings."""

    build_dir: Path
    memory: Mapping[str, object]  # what that folder remembered
    flags: frozenset[str]
    given: frozenset[str]  # by a flag or a variable


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The common options of the command line, under the same names. docs/commands.md describes each."""

    build_dir: Path = Path("build")
    cache_dir: Path = field(default_factory=default_cache_dir)
    manifest: str = DEFAULT_MANIFEST
    profile: str = "default"
    targets: str | None = None
    overrides: Mapping[str, str] = field(default_factory=dict)  # "COMPONENT.OPTION": value
    from_source: tuple[str, ...] = ()
    with_tests: bool = False
    debug_info: bool = False
    host: bool = False
    host_path: str = DEFAULT_HOST_PATH
    host_cmake: bool = False
    require_sandbox: bool = False
    install_tools: bool = False
    system: Mapping[str, str] = field(default_factory=dict)  # component: the prefix that it is installed under
    bundle_libraries: bool = True
    prefix: str | None = None
    libdir: str = "lib"
    env_flags: bool = False
    host_flags: Mapping[str, str] = field(default_factory=dict)  # what --env-flags read: "CFLAGS": value
    epoch: int | None = None  # SOURCE_DATE_EPOCH
    against: Path | None = None
    develop: Mapping[str, str] = field(default_factory=dict)  # component: its checkout
    jobs: int | None = None
    memory: int | None = None
    compiler_cache: bool = True
    offline: bool = False
    bundle: Path | None = None
    mirrors: tuple[str, ...] = ()
    snapshot_url: str = SNAPSHOT_SERVICE
    cache_limit: int | None = None
    remote_cache: str | None = None  # a URL, or an absolute path
    remote_timeout: float = 20.0
    push: bool = False
    sign_key: Path | None = None
    trust: tuple[str, ...] = ()
    cluster: str | None = None
    tls: Path | None = None
    keep_going: bool = False
    verify: bool = True
    gpu: bool = False
    origin: Origin | None = field(default=None, compare=False, repr=False)  # None for a caller of the API

    def __post_init__(self) -> None:
        for name in ("build_dir", "cache_dir", "against", "bundle", "sign_key", "tls"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(os.path.realpath(os.path.expanduser(path))))
        if self.env_flags and not self.host_flags:
            flags = {name: os.environ[name] for name in _FLAG_VARIABLES if os.environ.get(name, "").strip()}
            object.__setattr__(self, "host_flags", flags)
        if self.push and not self.host:  # a host's results would be of use to no one else
            object.__setattr__(self, "require_sandbox", True)
        if self.push and not self.remote_cache:
            raise UsageError("usage", "--push needs a cache to push to", hint="add --remote-cache URL")
        if self.push and self.offline and "://" in (self.remote_cache or ""):
            raise UsageError("usage", f"--push cannot reach {self.remote_cache} with --offline", hint="drop one")

    @property
    def effective_epoch(self) -> int:
        return DEFAULT_EPOCH if self.epoch is None else self.epoch

    @property
    def copies_system_libraries(self) -> bool:
        return self.bundle_libraries and not self.system

    @property
    def folders(self) -> Folders:
        return Folders(self.build_dir, self.cache_dir)

    @property
    def dist(self) -> Path:
        return self.folders.dist
