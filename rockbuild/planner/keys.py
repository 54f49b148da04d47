"""The document whose SHA-256 is a step's key. It holds no workspace path, clock time or job count."""

from collections.abc import Mapping
from typing import Any

from rockbuild.planner.steps import Step

# Raise this when the same document would come to mean different files.
KEY_FORMAT = 2

Document = dict[str, Any]


def key_document(
    step: Step,
    *,
    source: str | None,
    dependencies: Mapping[str, str | None],
    mode: str,
    tools: Mapping[str, str],
    work_folder: str,
) -> Document:
    """`source` and `dependencies` are tree digests; None stands for one that is not known yet.

    What is built incrementally belongs to the `work_folder` that it grew in, and is found from no other.
    """
    install, build = step.recipe.install, step.build
    document: Document = {
        "format": KEY_FORMAT,
        "component": step.name,
        "system": "system" if step.system else "prebuilt" if step.prebuilt else build.system,
        "source": source,
        "patches": [patch.digest for patch in step.patches],
        "dependencies": dict(dependencies),
        "targets": list(step.targets),
        "prefix": step.configured_prefix,
        "system-packages": list(step.system_packages),
        "tools": dict(tools),
        "install": {
            "dir": "." if step.prebuilt else build.install_dir,
            "links": install.links,
            "remove": list(install.remove),
            "files": {path: file.digest for path, file in step.added_files.items()},
        },
    }
    if step.compiles:
        document |= {
            "mode": mode,
            "epoch": step.epoch,
            "options": step.options_in(sandbox=mode == "sandbox"),
            "environment": build.environment,
            "build": {
                "toolchain": build.toolchain,
                "project-dir": build.project_dir,
                "flags": list(build.flags),
                "host-flags": list(build.host_flags),
                "device-flags": list(build.device_flags),
                "link-flags": [*step.toolchain.link_flags, *build.link_flags],
                "hidden-packages": list(step.hidden_packages),
                "asan": build.asan,
                "debug-info": step.debug_info,
            },
        }
        if build.asan and step.toolchain.asan_link_flags:
            document["build"]["asan-link-flags"] = list(step.toolchain.asan_link_flags)
        document["build"] |= {"jobs-variable": build.jobs_variable} if build.jobs_variable else {}
        document["build"] |= {f"{kind} flags of the environment": flags for kind, flags in step.host_flags.items()}
    if install.per_target:
        document["install"]["per-target"] = list(install.per_target)
    if not step.bundles_libraries:
        document["install"]["bundle-libraries"] = False
        if not step.compiles and not step.system:  # its run paths lead to the prefixes of --system
            document["install"]["searched"] = step.options["CMAKE_PREFIX_PATH"]
    if step.checkout:
        # The one exception to "no paths": debug information points at the checkout.
        document["checkout"] = str(step.checkout)
        document["work-folder"] = work_folder
    return document
