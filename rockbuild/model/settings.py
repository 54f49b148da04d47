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
VARIANT = "What to build"
ISOLATION = "Sandbox and GPU"
NETWORK = "Downloads and the remote cache"
EXECUTION = "Running the build"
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
        "The build folder, which gets the ROCm tree, the logs and the saved settings.", default_is="./build")
    cache_dir: Path = _setting(default_cache_dir, values.path, FOLDERS, "--cache-dir DIR",
        "The folder that keeps downloads and finished builds. Several builds can share it at once.",
        SAVED, default_is="~/.cache/rockbuild")
    cache_limit: int | None = _setting(None, values.size, FOLDERS, "--cache-limit SIZE",
        "Shrink the cache to this size, such as 50G, after each build and in `cache gc`.")
    manifest: str = _setting(_DefaultManifest(DEFAULT_MANIFEST), values.manifest, RELEASE, "--manifest NAME|FILE",
        "The release to build: the name of one that comes with rockbuild, or a manifest or lock file.",
        SAVED | RECORDED)
    bundle: Path | None = _setting(None, values.path, RELEASE, "--bundle FILE",
        "Take the sources from this offline bundle, and the manifest too unless you name one. With `fetch`, write the "
        "bundle.", SAVED | PER_MANIFEST)
    # This maps each developed component to its checkout.
    develop: Mapping[str, str] = _setting(dict, values.table, traits=SAVED | PER_MANIFEST)
    targets: str | None = _setting(None, values.targets, VARIANT, "--targets LIST...",
        'The GPUs to build for: targets such as gfx942, families, product names, or "native" for the GPUs of this '
        "machine. Separate several with commas.", SAVED | LOCKED | MUST_MATCH)
    profile: str = _setting("default", values.text, VARIANT, "--profile NAME",
        "The set of components to build, such as core, default or full. The `list` command shows them.",
        SAVED | PER_MANIFEST | RESET_BY_LOCK | RECORDED)
    overrides: Mapping[str, str] = _setting(dict, values.overrides, VARIANT, "--set COMPONENT.OPTION=VALUE...",
        "Change how one component is built. OPTION is an option of its build system, `system-packages`, "
        "`environment.NAME`, or a `build.KEY` of its recipe, as in `rocfft.build.type=Debug`.",
        SAVED | PER_MANIFEST | RESET_BY_LOCK | MUST_MATCH, undo="--unset COMPONENT.OPTION...")
    from_source: tuple[str, ...] = _setting((), values.words, VARIANT, "--from-source COMPONENT...",
        "Compile this component, although prebuilt binaries of it exist.",
        SAVED | PER_MANIFEST | LOCKED | MUST_MATCH, undo="--prebuilt COMPONENT...")
    without: tuple[str, ...] = _setting((), values.words, VARIANT, "--without COMPONENT...",
        "Leave out this component and all that require it. Where it is optional, it is switched off.",
        SAVED | PER_MANIFEST | LOCKED | RESET_BY_LOCK | MUST_MATCH, undo="--with COMPONENT...")
    extras: tuple[str, ...] = _setting((), values.words, VARIANT, "--extras COMPONENT...",
        "Also install this component's files for developers, such as LLVM's libraries and headers.",
        SAVED | PER_MANIFEST | LOCKED | RESET_BY_LOCK | MUST_MATCH, undo="--no-extras COMPONENT...")
    with_tests: bool = _setting(False, values.switch, VARIANT, "--with-tests/--without-tests",
        "Also build and install the tests and benchmarks of components whose recipes declare them.",
        SAVED | LOCKED | MUST_MATCH)
    debug_info: bool = _setting(False, values.switch, VARIANT, "--debug-info/--no-debug-info",
        "Build with debug symbols. They go into a `.debug/` folder beside each file.", SAVED | LOCKED | MUST_MATCH)
    asan: bool = _setting(False, values.switch, VARIANT, "--asan/--no-asan",
        "Build the GPU runtime, such as ROCr and HIP, with AddressSanitizer. For any one component, use "
        "`--set COMPONENT.build.asan=true`.", SAVED | LOCKED | MUST_MATCH)
    against: Path | None = _setting(None, values.path, VARIANT, "--against PATH",
        "Build only the components that you name, and take the others from this ROCm folder or tarball.",
        SAVED | RECORDED, undo="--no-against")
    host: bool = _setting(False, values.switch, ISOLATION, "--host/--sandbox",
        "Build with this machine's compilers and libraries, in place of the pinned Debian ones in the sandbox.",
        SAVED | LOCKED | RECORDED)
    host_path: str = _setting(DEFAULT_HOST_PATH, values.text, ISOLATION, "--host-path PATH",
        "The folders in which --host looks for programs. Your own $PATH is not used.", SAVED | RECORDED)
    host_cmake: bool = _setting(False, values.switch, ISOLATION, "--host-cmake/--pinned-cmake",
        "With --host, use this machine's cmake and ninja, in place of those that come with rockbuild.",
        SAVED | LOCKED | RECORDED)
    require_sandbox: bool = _setting(False, values.switch, ISOLATION, "--require-sandbox",
        "Fail if the sandbox cannot run here. Otherwise rockbuild falls back to --host.")
    install_tools: bool = _setting(False, values.switch, ISOLATION, "--install-tools",
        "When run as root, install the system packages that this machine lacks. ./bootstrap sets this.")
    gpu: bool = _setting(False, values.switch, ISOLATION, "--gpu",
        "Use a GPU. `build` and `verify` must pass their checks on it, `doctor` must find it usable, and `shell` and "
        "`test` get access to it.")
    launcher: str | None = _setting(None, values.text, ISOLATION, "--launcher COMMAND",
        "Start each GPU program through this command, such as `srun -p gpu`. rockbuild fills in {tree} and {target}. "
        "It implies --gpu.")
    system: Mapping[str, str] = _setting(dict, values.system, VARIANT, "--system COMPONENT[=PREFIX]...",
        "With --host, use the copy of this component that is installed under PREFIX, or else under /usr.",
        SAVED | PER_MANIFEST | LOCKED | MUST_MATCH, undo="--no-system COMPONENT...")
    bundle_libraries: bool = _setting(True, values.switch, VARIANT, "--bundle-libraries/--system-libraries",
        "Copy the system libraries that ROCm needs into the ROCm tree. Turning this off needs --host.",
        SAVED | LOCKED | MUST_MATCH)
    libdir: str = _setting("lib", values.libdir, VARIANT, "--libdir DIR",
        "The folder within the prefix that libraries go into.", SAVED | LOCKED | MUST_MATCH)
    env_flags: bool = _setting(False, values.switch, VARIANT, "--env-flags/--no-env-flags",
        "Apply your $CPPFLAGS, $CFLAGS, $CXXFLAGS and $LDFLAGS to the code that runs on the CPU.",
        SAVED | RESET_BY_LOCK | MUST_MATCH)
    host_flags: Mapping[str, str] = _setting(dict, values.table, traits=LOCKED | RECORDED,
        help="The variables that --env-flags has read, such as $CFLAGS.")
    epoch: int | None = _setting(None, values.epoch, traits=LOCKED, default_is=str(DEFAULT_EPOCH),
        help="The time that builds are given, in seconds since 1970. $SOURCE_DATE_EPOCH sets it.")
    prefix: str | None = _setting(None, values.prefix, VARIANT, "--prefix DIR",
        "The folder in which ROCm will be installed. If you give it to `package`, it applies to that run alone.",
        SAVED | LOCKED | RESET_BY_LOCK)
    offline: bool = _setting(False, values.switch, NETWORK, "--offline/--online",
        "Download nothing, and fail if the cache lacks something.")
    mirrors: tuple[str, ...] = _setting((), values.mirrors, NETWORK, "--mirror URL|DIR...",
        'Try this server or folder first for downloads. Give "" for none. A URL with a password is not saved.', SAVED)
    snapshot_url: str = _setting(SNAPSHOT_SERVICE, values.text, NETWORK, "--snapshot-url URL",
        "The address of Debian's snapshot service, which is tried last for downloads. Give \"\" for none.",
        MAY_BE_EMPTY)
    remote_cache: str | None = _setting(None, values.remote_cache, NETWORK, "--remote-cache URL|DIR",
        'Take finished builds from this shared cache. Give "" for none.', SAVED | MAY_BE_EMPTY)
    trust: tuple[str, ...] = _setting((), values.words, NETWORK, "--trust KEY...",
        "From the remote cache, accept only what was signed with one of these public keys.", SAVED)
    remote_timeout: float = _setting(20.0, values.seconds, NETWORK, "--remote-timeout SECONDS",
        "How many seconds to wait for a remote cache or a cluster that does not answer.")
    jobs: int | None = _setting(None, values.jobs, EXECUTION, "-j --jobs N",
        "How many jobs, such as compiles, may run at once over all components.",
        default_is="the number of available cores")
    memory: int | None = _setting(None, values.size, EXECUTION, "--memory SIZE",
        "The most memory that all jobs together may use, such as 16G.", default_is="the available memory")
    compiler_cache: bool = _setting(True, values.switch, EXECUTION, "--compiler-cache/--no-compiler-cache",
        "Reuse the object files of earlier compiles. The result is the same either way.")
    keep_going: bool = _setting(False, values.switch, EXECUTION, "-k --keep-going",
        "After a component fails, go on building all that do not need it.")
    verify: bool = _setting(True, values.switch, EXECUTION, "--verify/--no-verify",
        "Check the ROCm tree after each build that changes it.")
    push: bool = _setting(False, values.switch, EXECUTION, "--push/--no-push",
        "Upload finished builds to the --remote-cache, and fail if that does not work. "
        "Unless you give --host, it implies --require-sandbox.")
    sign_key: Path | None = _setting(None, values.path, EXECUTION, "--sign-key FILE",
        "Sign what --push uploads with this private key. `cache keygen` makes one.")
    cluster: str | None = _setting(None, values.text, EXECUTION, "--cluster ADDRESS",
        'Build on other machines: the workers of the Dask scheduler at this address. Give "" for none.', MAY_BE_EMPTY)
    tls: Path | None = _setting(None, values.path, EXECUTION, "--tls DIR",
        "The folder with the cluster's TLS files: `ca.pem`, `cert.pem` and `key.pem`.")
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
