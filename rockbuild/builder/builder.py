"""Hold the resources with which this machine runs steps."""

from functools import cached_property

from rockbuild.basics.units import format_size, parse_size
from rockbuild.builder.isolation import MODES, Isolation, choose_mode
from rockbuild.builder.isolation.buildroot import BuildRoots
from rockbuild.builder.needs import size_for
from rockbuild.builder.options import MachineOptions
from rockbuild.builder.pool.history import History
from rockbuild.builder.pool.jobs import JobPool, Lease
from rockbuild.builder.pool.machine import Machine
from rockbuild.builder.pool.monitor import Monitor
from rockbuild.model.events import Notice
from rockbuild.model.proofs import VerificationRecord
from rockbuild.model.release import Release
from rockbuild.planner.proofs import timed_records
from rockbuild.planner.steps import Step
from rockbuild.store.backup import Backup
from rockbuild.store.run import Run


class Builder:
    """This machine's resources, which all steps share: the store, the job pool, the build roots and the isolation."""

    def __init__(self, run: Run, options: MachineOptions, roots: BuildRoots, release: Release) -> None:
        """Set the resources up. `release` is there for smoke programs and for the hints of errors."""
        self.run = run
        self.store = run.store
        self.options = options
        self.roots = roots
        self.release = release
        self.backup = Backup(options.folders.build, run.listener)
        self.history = History(run.store, run.jobs, self._record_of)
        self.monitor = Monitor(Machine(), run.supervisor, options.memory)
        self.pool = JobPool(run.jobs, self.monitor.budget, run.supervisor)

    @cached_property
    def _timed_records(self) -> dict[str, VerificationRecord]:
        return timed_records(self.release)

    def _record_of(self, step: Step) -> VerificationRecord | None:
        # The record timed the plain recipe. A profile's recipe may compile far more.
        is_comparable = step.compiles and not step.component.has_profile_recipe
        return self._timed_records.get(step.name) if is_comparable else None

    @cached_property
    def isolation(self) -> Isolation:
        """The isolation mode in use. It is chosen at first use, since that may mean trying to make a sandbox."""
        return MODES[choose_mode(self.options, self.run)](self.options, self.roots)

    @cached_property
    def requested_isolation(self) -> Isolation:
        """The isolation mode that was asked for. A machine that only fetches need not be able to make a sandbox."""
        return MODES[self.options.mode](self.options, self.roots)

    @property
    def shares_device_code(self) -> bool:
        """Whether the sub-compiles of another machine can be cache hits here."""
        return self.isolation.compiles_alike_everywhere and self.options.compiler_cache

    def lease_for(self, step: Step, priority: float, *, takes_tokens: bool = True) -> Lease:
        """Return the step's request to the job pool: how many jobs it may run, and how much memory they need.

        `takes_tokens` says whether its build system can use a jobserver. A step that cannot gets a fixed share.
        """
        budget = self.pool.budget()
        jobs = self.run.jobs
        job_memory = self.history.job_memory(step)
        link_memory = self.history.link_memory(step)
        fixed_memory = size_for(step, step.build.memory_fixed)
        if fixed_memory:
            # A measurement would mistake the fixed memory for one job's, so the recipe's figure is used.
            job_memory = parse_size(step.build.memory_per_job)
        largest = max(job_memory, link_memory)
        if step.compiles and largest > budget:
            message = f"one job of {step.name} needs about {format_size(largest)} of memory"
            self.run.notify_once(
                Notice(
                    f"{message}, and {format_size(budget)} is available; it runs alone, with no other job beside it",
                    warning=True,
                )
            )

        # Links that outgrow a compile get up to half the budget set aside, and a ninja pool keeps them within it.
        links = jobs
        if link_memory > job_memory:
            links = max(1, min(jobs, budget // 2 // link_memory))
        reserve = links * max(0, link_memory - job_memory) + fixed_memory

        uses_jobserver = takes_tokens and step.build.jobserver and not step.build.jobs_variable
        fixed = step.compiles and not (uses_jobserver and self.isolation.tools.obeys_jobserver)
        width = jobs
        if fixed:
            affordable = (budget - reserve) // job_memory
            width = max(step.build.least_jobs, min(jobs, affordable))
        return Lease(step.name, priority, job_memory, width, fixed=fixed, links=links, link_reserve=reserve)
