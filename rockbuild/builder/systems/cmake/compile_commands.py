"""CMake's compile_commands.json with paths that mean something to an editor outside the sandbox."""

import json
import re
import shlex

from rockbuild.builder.site import Site
from rockbuild.store.files import write_json


def export(site: Site) -> None:
    step, room, destination = site.step, site.room, site.workspace.folder / "compile_commands.json"
    original = room.folders["build"] / "compile_commands.json"
    if not original.exists() or (destination.exists() and destination.stat().st_mtime > original.stat().st_mtime):
        return
    places = {room.path(name): str(room.folders[name]) for name in ("source", "build", "prefix")}
    places[room.path("source")] = str(step.checkout or room.folders["source"])
    if room.root:
        places |= {f"/usr/{name}": f"{room.root}/usr/{name}" for name in ("include", "bin")}
    pattern = re.compile("(" + "|".join(map(re.escape, places)) + r")(?![\w.-])")

    def outside(text: str) -> str:
        return pattern.sub(lambda match: places[match[1]], text)

    sysroot = [f"--sysroot={room.root}"] if room.root else []
    entries = [
        {
            "directory": outside(entry["directory"]),
            "file": outside(entry["file"]),
            "arguments": [*map(outside, shlex.split(entry["command"])), *sysroot],
        }
        for entry in json.loads(original.read_text(errors="surrogateescape"))
    ]
    write_json(destination, entries, indent=1)
