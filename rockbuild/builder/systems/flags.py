"""The flags that a step's compilers and linker get, whatever its build system."""

from collections.abc import Mapping

from rockbuild.basics.errors import UsageError
from rockbuild.builder.context import fill, sanitizer_folder
from rockbuild.builder.isolation.exec_env import ExecEnv
from rockbuild.planner.action import Action

FOR_HOST = "-Xarch_host"
EnvFlags = Mapping[str, list[str]]  # These are the flags of --env-flags that the compiler can use, for C, CXX and link.


def compile_flags(action: Action, exec_env: ExecEnv, env_flags: EnvFlags) -> dict[str, list[str]]:
    """Return the compiler flags for each of the languages "C", "CXX" and "HIP"."""
    common = list(action.build.flags)
    # With these, __FILE__ and debug information do not depend on the build folder.
    for seen, fixed in exec_env.prefix_maps("prefix", "source", "build").items():
        common.append(f"-ffile-prefix-map={seen}={fixed}")
    if action.checkout:
        common.append(f"-fdebug-prefix-map={exec_env.path('source')}={action.checkout}")
    by_language = _by_language(action, env_flags)
    return {name: [fill(flag, action, exec_env) for flag in common + own] for name, own in by_language.items()}


def link_flags(action: Action, exec_env: ExecEnv, env_flags: EnvFlags) -> list[str]:
    """Return the linker flags of --env-flags, the toolchain, the recipe and the sanitizer, in this order."""
    flags = [*env_flags.get("link", ()), *action.toolchain.link_flags, *action.build.link_flags]
    if action.build.asan:
        flags += ["-fsanitize=address", *action.toolchain.asan_link_flags]
    folder = sanitizer_folder(action, exec_env)
    if folder and not exec_env.implicit_library_folders([folder]):
        flags.append(f"-Wl,-rpath,{{prefix}}/{folder}")  # Programs that the build runs must find the runtime.
    return [fill(flag, action, exec_env) for flag in flags]


def _by_language(action: Action, env_flags: EnvFlags) -> dict[str, list[str]]:
    """Return each language's own flags. Where device code is compiled too, each is marked for the host or device."""
    build = action.build
    if build.device_flags and not action.toolchain.offload:
        message = f'{action.component} has device-flags, but its toolchain "{build.toolchain}" compiles no device code'
        raise UsageError("bad-value", message, hint='use flags, or toolchain = "hip"')
    host = list(build.host_flags)
    if build.debug_info:
        host.append("-g")
    if build.asan:
        host += ["-fsanitize=address", "-fno-omit-frame-pointer"]
    c = [*env_flags.get("C", ()), *host]
    cxx = [*env_flags.get("CXX", ()), *host]
    hip = [word for flag in cxx for word in (FOR_HOST, flag)]
    hip += [word for flag in build.device_flags for word in ("-Xarch_device", flag)]
    return {"C": c, "CXX": hip if action.toolchain.offload else cxx, "HIP": hip}
