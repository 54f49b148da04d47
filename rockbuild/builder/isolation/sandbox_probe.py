"""Find out whether this machine can make a sandbox."""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from rockbuild.basics.processes import Supervisor
from rockbuild.builder.isolation.buildroot import NAMESPACES

# This script takes bubblewrap's first steps, for a machine on which bubblewrap is not installed.
_PROBE = """
import ctypes, os, sys
libc = ctypes.CDLL(None, use_errno=True)
def require(result, what):
    if result:
        sys.exit(f"{what}: {os.strerror(ctypes.get_errno())}")
user = os.getuid()
require(libc.unshare(0x10000000 | 0x40000000 | 0x20000000 | 0x20000), "cannot create a user namespace")
with open("/proc/self/uid_map", "w") as mapping:
    mapping.write(f"1000 {user} 1")
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
require(libc.mount(b"proc", b"/proc", b"proc", 14, None), "cannot mount /proc in a namespace")
require(libc.mount(None, b"/", None, 0x84000, None), "cannot keep mounts to a namespace")
require(libc.mount(b"tmpfs", b"/tmp", b"tmpfs", 6, None), "cannot mount a tmpfs in a namespace")
require(libc.syscall(155, b"/tmp", b"/tmp"), "cannot change the root with pivot_root")
"""

# Each of these sysctls has a value that forbids user namespaces, and one that allows them.
_SWITCHES = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}

_working_probes: list[list[str]] = []  # A process that builds many times, as under --watch, tries only once.


class SandboxBlocker(NamedTuple):
    """Why this machine cannot make a sandbox, and what the user can do about it."""

    cause: str
    hint: str


def sandbox_blocker(supervisor: Supervisor) -> SandboxBlocker | None:
    """Try to make a sandbox, and return what prevents it, or None if it works. Nothing is downloaded."""
    command = [sys.executable, "-I", "-S", "-c", _PROBE]
    if bubblewrap := shutil.which("bwrap"):
        mounts = ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
        command = [bubblewrap, *NAMESPACES, *mounts, "/bin/sh", "-c", ":"]
    if command in _working_probes:
        return None
    try:
        result = supervisor.run(command)
    except OSError as error:
        return SandboxBlocker(f"cannot run {command[0]}: {error.strerror}", "reinstall or remove bubblewrap")
    if result.code == 0:
        _working_probes.append(command)
        return None
    lines = result.output.strip().splitlines()
    cause = lines[-1] if lines else f"{command[0]} failed"
    return SandboxBlocker(cause, _hint())


def _hint() -> str:
    """Say how to allow user namespaces: by the sysctl that forbids them, or else by a container's options."""
    for name, (blocking, allowing) in _SWITCHES.items():
        path = Path("/proc/sys", *name.split("."))
        if path.exists() and path.read_text().strip() == blocking:
            return f"allow user namespaces with: sudo sysctl -w {name}={allowing}"
    return (
        "allow user namespaces; for a container, start it with "
        "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined "
        "--security-opt label=disable`"
    )
