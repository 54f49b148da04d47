"""This module declares everything that a user chooses about a build.

Each setting is declared once, as a field of Settings. Its option, variable, default and key in rockbuild.toml follow
from that.
"""

# ruff: noqa: RUF009 - `_setting` returns a field

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from rockbuild.basics.errors import UsageError
from rockbuild.model import values
from rockbuild.model.declaration import Setting, Trait
from rockbuild.model.folders import Folders

DEFAULT_MANIFEST = "rocm-6.4-llvm22"
DEFAULT_HOST_PATH = "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin"
DEFAULT_EPOCH = 946_684_800
SNAPSHOT_SERVICE = "https://snapshot.debian.org"
_FLAG_VARIABLES = ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS")
# These are the sections of --help.
FOLDERS = "Folders"
RELEASE = "Release"
VARIANT = "Variant"
ISOLATION = "Isolation"
NETWORK = "Network"
EXECUTION = "Execution"
GROUPS = (FOLDERS, RELEASE, VARIANT, ISOLATION, NETWORK, EXECUTION)

SettingValues = dict[str, Any]  # The keys are names of fields of Settings.

# These short names keep the declarations below readable.
SAVED = Trait.SAVED
PER_MANIFEST = Trait.PER_MANIFEST
LOCKED = Trait.LOCKED
RESET_BY_LOCK = Trait.RESET_BY_LOCK
RECORDED = Trait.RECORDED
MUST_MATCH = Trait.MUST_MATCH
MAY_BE_EMPTY = Trait.MAY_BE_EMPTY


def _setting(default: Any, *rest: Any, **more: Any) -> Any:
    """Return a dataclass field that carries a Setting made from the arguments."""
    metadata = {"setting": Setting(default, *rest, **more)}
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


def default_cache_dir() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("rockbuild")


class _DefaultManifest(str):
    """This type marks a manifest that nobody has named, which a bundle's lockfile may therefore replace."""


@dataclass(frozen=True)
class Origin:
    """An origin says where the command line's settings came from."""

    build_dir: Path
    saved: Mapping[str, object]  # This is that folder's record of saved settings, as it was read.
    flags: frozenset[str]  # These names were given by a flag.
    given: frozenset[str]  # These names were given by a flag or a variable.


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Settings hold the common options of the command line, under the same names and with the same checks."""

    # A lockfile lists its settings in this order.
    # A default that is a function goes through the reader, which is how "build" becomes an absolute path.
    # fmt: off
    build_dir: Path = _setting(lambda: "build", values.path, FOLDERS, "--build-dir DIR",
        "Where to build; ./build by default.", default_is="./build")
    cache_dir: Path = _setting(default_cache_dir, values.path, FOLDERS, "--cache-dir DIR",
        "Where sources and results are kept.", SAVED, default_is="~/.cache/rockbuild")
    cache_limit: int | None = _setting(None, values.size, FOLDERS, "--cache-limit SIZE",
        "Shrink the cache to this after a build, and in `cache gc`.")
    manifest: str = _setting(_DefaultManifest(DEFAULT_MANIFEST), values.manifest, RELEASE, "--manifest NAME|FILE",
        "The release or lock to build.", SAVED | RECORDED)
    bundle: Path | None = _setting(None, values.path, RELEASE, "--bundle FILE",
        "Build from this bundle; with `fetch`, write it.", SAVED | PER_MANIFEST)
    # This maps each developed component to its checkout.
    develop: Mapping[str, str] = _setting(dict, values.table, traits=SAVED | PER_MANIFEST)
    targets: str | None = _setting(None, values.targets, VARIANT, "--targets LIST...",
        'GPU targets, families, product names or "native".', SAVED | LOCKED | MUST_MATCH)
    profile: str = _setting("default", values.text, VARIANT, "--profile NAME",
        "A set of the release's components.", SAVED | PER_MANIFEST | RESET_BY_LOCK | RECORDED)
    overrides: Mapping[str, str] = _setting(dict, values.overrides, VARIANT, "--set COMPONENT.OPTION=VALUE...",
        "Set an option, system-packages, environment.NAME or build.KEY.",
        SAVED | PER_MANIFEST | RESET_BY_LOCK | MUST_MATCH, undo="--unset COMPONENT.OPTION...")
    from_source: tuple[str, ...] = _setting((), values.words, VARIANT, "--from-source COMPONENT...",
        "Compile a component that has a prebuilt form.", SAVED | PER_MANIFEST | LOCKED | MUST_MATCH,
        undo="--prebuilt COMPONENT...")
    without: tuple[str, ...] = _setting((), values.words, VARIANT, "--without COMPONENT...",
        "Leave out a component, and what cannot do without it.",
        SAVED | PER_MANIFEST | LOCKED | RESET_BY_LOCK | MUST_MATCH, undo="--with COMPONENT...")
    extras: tuple[str, ...] = _setting((), values.words, VARIANT, "--extras COMPONENT...",
        "Put a component's files for developers into the tree, such as LLVM's.",
        SAVED | PER_MANIFEST | LOCKED | RESET_BY_LOCK | MUST_MATCH, undo="--no-extras COMPONENT...")
    with_tests: bool = _setting(False, values.switch, VARIANT, "--with-tests/--without-tests",
        "Build and install tests and benchmarks.", SAVED | LOCKED | MUST_MATCH)
    debug_info: bool = _setting(False, values.switch, VARIANT, "--debug-info/--no-debug-info",
        "Add debug symbols, split off.", SAVED | LOCKED | MUST_MATCH)
    against: Path | None = _setting(None, values.path, VARIANT, "--against PATH",
        "Take the other components from a tree or tarball.", SAVED | RECORDED, undo="--no-against")
    host: bool = _setting(False, values.switch, ISOLATION, "--host/--sandbox",
        "Use the host's compilers and libraries, or the pinned ones.", SAVED | LOCKED | RECORDED)
    host_path: str = _setting(DEFAULT_HOST_PATH, values.text, ISOLATION, "--host-path PATH",
        "Where --host looks for programs.", SAVED | RECORDED)
    host_cmake: bool = _setting(False, values.switch, ISOLATION, "--host-cmake/--pinned-cmake",
        "With --host, use the host's cmake and ninja.", SAVED | LOCKED | RECORDED)
    require_sandbox: bool = _setting(False, values.switch, ISOLATION, "--require-sandbox",
        "Fail rather than fall back to --host.")
    install_tools: bool = _setting(False, values.switch, ISOLATION, "--install-tools",
        "As root, install what the host lacks.")
    gpu: bool = _setting(False, values.switch, ISOLATION, "--gpu",
        "Require the GPU checks of build, verify and doctor; give shell and test the GPU.")
    launcher: str | None = _setting(None, values.text, ISOLATION, "--launcher COMMAND",
        "Run each GPU program through this; {tree} and {target} are filled in.")
    system: Mapping[str, str] = _setting(dict, values.system, VARIANT, "--system COMPONENT[=PREFIX]...",
        "With --host, take a component from the system.", SAVED | PER_MANIFEST | LOCKED | MUST_MATCH,
        undo="--no-system COMPONENT...")
    bundle_libraries: bool = _setting(True, values.switch, VARIANT, "--bundle-libraries/--system-libraries",
        "With --host, copy system libraries in, or not.", SAVED | LOCKED | MUST_MATCH)
    libdir: str = _setting("lib", values.libdir, VARIANT, "--libdir DIR",
        "The folder of libraries within the prefix; lib by default.", SAVED | LOCKED | MUST_MATCH)
    env_flags: bool = _setting(False, values.switch, VARIANT, "--env-flags/--no-env-flags",
        "Apply CPPFLAGS, CFLAGS, CXXFLAGS and LDFLAGS to host code.", SAVED | RESET_BY_LOCK | MUST_MATCH)
    # These are the variables that --env-flags has read.
    host_flags: Mapping[str, str] = _setting(dict, values.table, traits=LOCKED | RECORDED)
    epoch: int | None = _setting(None, values.epoch, traits=LOCKED)  # SOURCE_DATE_EPOCH sets it.
    prefix: str | None = _setting(None, values.prefix, VARIANT, "--prefix DIR",
        "Where the tree is to be installed.", SAVED | LOCKED | RESET_BY_LOCK)
    offline: bool = _setting(False, values.switch, NETWORK, "--offline/--online", "Download nothing.")
    mirrors: tuple[str, ...] = _setting((), values.mirrors, NETWORK, "--mirror URL|DIR...",
        'Try this place first for downloads; "" for none.', SAVED)
    snapshot_url: str = _setting(SNAPSHOT_SERVICE, values.text, NETWORK, "--snapshot-url URL",
        'Debian\'s snapshot service, tried last; "" for none.', MAY_BE_EMPTY)
    remote_cache: str | None = _setting(None, values.remote_cache, NETWORK, "--remote-cache URL|DIR",
        'Take results from a shared cache; "" for none.', SAVED | MAY_BE_EMPTY)
    trust: tuple[str, ...] = _setting((), values.words, NETWORK, "--trust KEY...",
        "Accept only what one of these public keys signed.", SAVED)
    remote_timeout: float = _setting(20.0, values.seconds, NETWORK, "--remote-timeout SECONDS",
        "How long a cache or cluster may be silent; 20 by default.")
    jobs: int | None = _setting(None, values.jobs, EXECUTION, "-j --jobs N",
        "Jobs at once, over all components; the cores by default.")
    memory: int | None = _setting(None, values.size, EXECUTION, "--memory SIZE",
        "A cap on the memory of all jobs, such as 16G.")
    compiler_cache: bool = _setting(True, values.switch, EXECUTION, "--compiler-cache/--no-compiler-cache",
        "Reuse the objects of earlier compiles.")
    keep_going: bool = _setting(False, values.switch, EXECUTION, "-k --keep-going",
        "After a failure, build all that does not need it.")
    verify: bool = _setting(True, values.switch, EXECUTION, "--verify/--no-verify", "Check the tree after changing it.")
    push: bool = _setting(False, values.switch, EXECUTION, "--push/--no-push", "Also write to the --remote-cache.")
    sign_key: Path | None = _setting(None, values.path, EXECUTION, "--sign-key FILE",
        "Sign what is pushed with this private key.")
    cluster: str | None = _setting(None, values.text, EXECUTION, "--cluster ADDRESS",
        'Build on the workers of a Dask scheduler; "" for none.', MAY_BE_EMPTY)
    tls: Path | None = _setting(None, values.path, EXECUTION, "--tls DIR",
        "The cluster's ca.pem, cert.pem and key.pem.")
    # fmt: on
    origin: Origin | None = field(default=None, compare=False, repr=False)  # A caller of the API has none.

    def __post_init__(self) -> None:
        """Check each value, and set the settings that others imply."""
        self._read_values()
        if self.bundle and isinstance(self.manifest, _DefaultManifest):
            self._set("manifest", checked_bundle(self.bundle))
        if self.env_flags and not self.host_flags:
            flags = {name: os.environ[name] for name in _FLAG_VARIABLES if os.environ.get(name, "").strip()}
            self._set("host_flags", flags)
        if self.launcher is not None:
            self._set("gpu", True)
        if self.push:
            self._prepare_push()
        if not self.origin:  # On the command line, a saved --host-cmake may stand beside --sandbox.
            self.require_host_for_host_cmake()

    def _set(self, name: str, value: object) -> None:
        """Set a field during construction. The fields are frozen for everyone else."""
        object.__setattr__(self, name, value)

    def _read_values(self) -> None:
        """Replace each value that was given by its checked, canonical form."""
        here = Path()
        for name, setting in SETTINGS.items():
            given = getattr(self, name)
            # Only a program may give a size in bytes: 16 in a file is likelier to mean 16G.
            in_bytes = setting.reader is values.size and type(given) is int and given > 0
            if given is setting.default or in_bytes:
                continue
            value = setting.read(given, here, partial(str, name))
            if setting.reader is values.path:
                value = Path(os.path.realpath(value))
            self._set(name, value)

    def _prepare_push(self) -> None:
        """Check that --push can work, and forbid falling back to the host."""
        if not self.host:  # A host's results would be of use to no one else.
            self._set("require_sandbox", True)
        if not self.remote_cache:
            raise UsageError("usage", "--push needs a cache to push to", hint="add --remote-cache URL")
        if self.offline and "://" in self.remote_cache:
            raise UsageError("usage", f"--push cannot reach {self.remote_cache} with --offline", hint="drop one")

    def require_host(self, message: str) -> None:
        """Refuse, with this message, an option that was given without the --host that it needs."""
        if not self.host:
            raise UsageError("usage", message, hint="add --host")

    def require_host_for_host_cmake(self) -> None:
        if self.host_cmake:
            self.require_host("--host-cmake has no effect in the sandbox")

    @property
    def effective_epoch(self) -> int:
        """The time that a build's clock shows, in seconds since 1970."""
        return DEFAULT_EPOCH if self.epoch is None else self.epoch

    @property
    def copies_system_libraries(self) -> bool:
        """Whether the system libraries that a component links are copied into the tree."""
        return self.bundle_libraries and not self.system

    @property
    def folders(self) -> Folders:
        return Folders(self.build_dir, self.cache_dir)

    @property
    def dist(self) -> Path:
        return self.folders.dist


SETTINGS: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Settings) if each.metadata}
OPTIONS = {name: setting.option for name, setting in SETTINGS.items() if setting.usage}


def default_of(name: str) -> Any:
    """Return the default that a setting declares."""
    default = SETTINGS[name].default
    return default() if callable(default) else default


def json_value(value: Any) -> Any:
    """Return a setting's value as it reads back from JSON."""
    if isinstance(value, Path):
        return str(value)
    return list(value) if isinstance(value, tuple) else value


def settings_with(traits: Trait) -> list[str]:
    """Return the names of the settings that have any of the traits."""
    return [name for name, setting in SETTINGS.items() if setting.traits & traits]


def checked_bundle(path: str | Path) -> str:
    """Return the real path of an offline bundle, and refuse any other file."""
    from rockbuild.model.bundle import require_bundle

    require_bundle(Path(path))
    return os.path.realpath(path)
