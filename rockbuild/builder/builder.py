"""What runs steps on this machine."""

from functools import cached_property

from rockbuild.builder.isolation import host_system as host
from rockbuild.builder.isolation.buildroot import BuildRoots
from rockbuild.builder.isolation.namespaces import choose_mode
from rockbuild.builder.pool.history import History
from rockbuild.builder.pool.jobs import JobPool
from rockbuild.builder.pool.machine import Machine
from rockbuild.builder.pool.monitor import Monitor
from rockbuild.builder.tools import BuildTools, build_tools, python_packages
from rockbuild.model.toolchains import build_root_spec
from rockbuild.planner.plan import Project
from rockbuild.planner.steps import Step
from rockbuild.sources.fetcher import Fetcher
from rockbuild.store.run import Run
from rockbuild.store.shelf import Shelf


class Builder:
    def __init__(self, project: Project, run: Run, fetcher: Fetcher) -> None:
        self.project, self.run = project, run
        self.settings = settings = project.settings
        self.store, self.supervisor, self.listener = run.store, run.supervisor, run.listener
        self.shelf = Shelf(settings.build_dir, run.listener)
        self.history = History(run.store)
        self.monitor = Monitor(Machine(), run.supervisor, settings.memory)
        self.pool = JobPool(run.jobs, self.monitor.budget, run.supervisor)
        self.roots = BuildRoots(run.store, project.lock, fetcher, run.supervisor)

    @cached_property
    def mode(self) -> str:
        mode, notice = choose_mode(self.settings, self.supervisor)
        if notice:
            self.listener(notice)
        return mode

    @property
    def sandboxed(self) -> bool:
        return self.mode == "sandbox"

    @property
    def shares_device_code(self) -> bool:
        """Whether another machine's pieces can be hits here. On the host, their keys hold the build folder's path."""
        return self.sandboxed and self.settings.compiler_cache

    @property
    def tools(self) -> BuildTools:
        return build_tools(self.settings, self.mode)

    @cached_property
    def host_fingerprint(self) -> str:
        return host.fingerprint(self.settings)

    def system_digest(self, packages: tuple[str, ...]) -> str:
        """Stands for the compilers, headers and libraries that a step with these system packages gets."""
        return self.roots.digest(build_root_spec().base + packages) if self.sandboxed else self.host_fingerprint

    def tool_digests(self, step: Step) -> dict[str, str]:
        """The part of a step's key that describes what builds it."""
        patchelf = {"patchelf": self.project.lock.packages["patchelf"].version}
        if not step.compiles:
            return patchelf | {"libraries": self.roots.digest(step.system_packages)}
        return {
            **patchelf,
            **self.tools.versions,
            **{name: package.version for name, package in python_packages(step).items()},
            "build-root" if self.sandboxed else "host": self.system_digest(step.system_packages),
        }
