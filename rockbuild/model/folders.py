"""The places in a build folder."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Folders:
    build: Path
    cache: Path

    @property
    def dist(self) -> Path:
        return self.build / "dist" / "rocm"

    @property
    def state(self) -> Path:
        return self.build / ".rockbuild"

    @property
    def work(self) -> Path:
        return self.build / "work"

    @property
    def logs(self) -> Path:
        return self.build / "logs"

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def work_of(self, component: str) -> tuple[Path, Path]:
        """Where it is built, and where its tests are. No component's name has an @ in it."""
        return self.work / component, self.work / f"{component}@test"
