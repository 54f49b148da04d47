"""Whether this machine lets us make a sandbox, found out without downloading anything."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.processes import Supervisor
from rockbuild.model.events import Notice
from rockbuild.model.settings import Settings

ISOLATION = ("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--die-with-parent")

# What bubblewrap does first, for a machine on which it is not installed.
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
"""

_SWITCHES = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}


@dataclass(frozen=True)
class Obstacle:
    cause: str
    cure: str


def sandbox_obstacle(supervisor: Supervisor) -> Obstacle | None:
    command = [sys.executable, "-I", "-S", "-c", _PROBE]
    if bubblewrap := shutil.which("bwrap"):
        mounts = ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
        command = [bubblewrap, *ISOLATION, *mounts, "/bin/sh", "-c", ":"]
    try:
        result = supervisor.run(command)
    except OSError as error:
        return Obstacle(f"cannot run {command[0]}: {error.strerror}", "reinstall or remove bubblewrap")
    if result.code == 0:
        return None
    return Obstacle((result.output.strip().splitlines() or [f"{command[0]} failed"])[-1], _cure())


def _cure() -> str:
    for name, (blocking, allowing) in _SWITCHES.items():
        path = Path("/proc/sys", *name.split("."))
        if path.exists() and path.read_text().strip() == blocking:
            return f"allow user namespaces with: sudo sysctl -w {name}={allowing}"
    return (
        "allow user namespaces; for a container, start it with "
        "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
    )


def choose_mode(settings: Settings, supervisor: Supervisor) -> tuple[str, Notice | None]:
    """ "sandbox" or "host", and what to tell the user if that is not what was asked for."""
    if settings.host and settings.require_sandbox:
        raise UsageError("usage", "--require-sandbox contradicts --host", hint="drop one, or add --sandbox")
    if settings.host:
        return "host", None
    obstacle = sandbox_obstacle(supervisor)
    if obstacle is None:
        return "sandbox", None
    if settings.require_sandbox:
        raise RockbuildError("no-sandbox", f"there can be no sandbox here: {obstacle.cause}", hint=obstacle.cure)
    message = f"there can be no sandbox here ({obstacle.cause}); using the host's compilers, as with --host"
    return "host", Notice(message, obstacle.cure, warning=True)
