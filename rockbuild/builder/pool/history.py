"""Record how much time and memory a component's builds took, and estimate what the next will take."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from rockbuild.basics.units import MIB, parse_size
from rockbuild.model.proofs import VerificationRecord
from rockbuild.planner.steps import Step
from rockbuild.store.records import as_record
from rockbuild.store.store import Store

_MARGIN = 1.1  # An estimate of memory is this much above the measurement.
_SMALLEST_JOB = 32 * MIB
# A build's times stand for a component only if no more than this share of its work was reused. The first measurement
# may have more, since a project that compiles each file twice hits the cache half the time.
_MOST_REUSED = 0.1
_MOST_REUSED_AT_FIRST = 0.5


@dataclass
class Usage:
    """Measurements of one run of a step."""

    phases: list[tuple[str, float]] = field(default_factory=list)  # Each phase's name, and when it began.
    supplied: float = 0.0  # When its source and build root were at hand.
    started: float = 0.0  # When it got its first slot.
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    serial_seconds: float = 0.0  # The time outside the parallel build.
    job_memory: int = 0  # The peak of one job that is no link.
    link_memory: int = 0  # The peak of one link.
    total_memory: int = 0  # The peak of all its processes together.
    resumed: bool = False  # It used an earlier run's work folder or installed files.
    cache: dict[str, int] = field(default_factory=dict)  # The compiler cache's counts, such as of "miss gfx942".
    jobs: list[tuple[str, float, float]] = field(default_factory=list)  # Each ninja job's output, start and end.
    pieces: dict[str, list[str]] = field(default_factory=dict)  # The cache entries of its sub-compiles, by target.
    # How long each sub-compile took, by its object file and then by its target or "host".
    piece_seconds: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def reused(self) -> float:
        """An upper bound for the share of the work that was not done afresh, from 0 to 1."""
        hits = sum(count for name, count in self.cache.items() if name.startswith("hit"))
        return 1.0 if self.resumed else hits / max(1, sum(self.cache.values()))


@dataclass(frozen=True)
class BuildStats:
    """What the store remembers of a component's builds. `targets` counts the GPU targets of the timed one."""

    cpu_seconds: float
    serial_seconds: float
    targets: int
    job_memory: int
    link_memory: int


class History:
    """The measurements of earlier builds, which are kept in the store, and the estimates that follow from them.

    A cold build is one that reused next to nothing.
    """

    def __init__(
        self, store: Store, jobs: int, recorded: Callable[[Step], VerificationRecord | None] = lambda step: None
    ) -> None:
        """Use the store's measurements. Until it has one of a step, use the release's, which `recorded` gives."""
        self._store = store
        self._jobs = jobs
        self._recorded = recorded

    def _subject(self, step: Step) -> object:
        """Return the value under which a step's statistics are stored. Steps with the same value share them."""
        build = step.build
        # A changed declaration is the user's word against the measurement, so it starts the learning anew.
        declared = (build.memory_per_job, build.memory_per_link)
        subject = [step.name, step.prebuilt, build.type, step.debug_info, build.asan, declared]
        if step.component.has_profile_recipe:
            subject.append(step.component.profile)
        # A checkout may hold any source, so its builds say nothing of the pinned one's.
        return [*subject, "develop"] if step.checkout else subject

    def _get(self, step: Step) -> BuildStats | None:
        """Return a step's statistics. Under `develop`, they are those of the pinned source until it has its own."""
        known = as_record(BuildStats, self._store.get_fact("history", self._subject(step)))
        return self._get(replace(step, checkout=None)) if step.checkout and not known else known

    def _timing(self, step: Step) -> BuildStats | None:
        """Return the statistics from which times are estimated: those measured here, or else the release's."""
        if known := self._get(step):
            return known
        record = self._recorded(step)
        if record is None or record.cpu_seconds is None:
            return None
        return BuildStats(record.cpu_seconds, record.serial_seconds or 0, len(record.targets), 0, 0)

    def learn(self, step: Step, usage: Usage) -> None:
        """Store the measurements of a cold build. Any other build can only raise the known peaks of memory."""
        earlier = self._get(step)
        most_reused = _MOST_REUSED if earlier else _MOST_REUSED_AT_FIRST
        if usage.reused <= most_reused:
            stats = BuildStats(
                usage.cpu_seconds, usage.serial_seconds, len(step.targets), usage.job_memory, usage.link_memory
            )
        elif earlier:
            stats = replace(
                earlier,
                job_memory=max(earlier.job_memory, usage.job_memory),
                link_memory=max(earlier.link_memory, usage.link_memory),
            )
        else:
            return
        self._store.put_fact("history", self._subject(step), asdict(stats))

    def measured(self, step: Step) -> BuildStats | None:
        """Return the statistics of the last cold build, if it was for as many targets as this step has."""
        known = self._get(step)
        return known if known and known.targets == len(step.targets) else None

    def note_unused_options(self, key: str, names: list[str]) -> None:
        """Record which options the project ignored when the result with this key was configured."""
        self._store.put_fact("unused-options", key, {"names": names})

    def unused_options(self, key: str) -> list[str] | None:
        """Return the options that a result's project ignored, or None if it was not configured with this cache."""
        return self._store.get_fact("unused-options", key).get("names")

    def job_memory(self, step: Step) -> int:
        """Estimate the memory of one job, from a measurement or else from the recipe."""
        known = self._get(step)
        if known and known.job_memory:
            return max(_SMALLEST_JOB, int(known.job_memory * _MARGIN))
        return parse_size(step.build.memory_per_job)

    def link_memory(self, step: Step) -> int:
        """Estimate the memory of one link, from a measurement or else from the recipe. Without either it is 0."""
        known = self._get(step)
        if known and known.link_memory:
            return int(known.link_memory * _MARGIN)
        return parse_size(step.build.memory_per_link) if step.build.memory_per_link else 0

    def cpu_seconds(self, step: Step) -> float | None:
        """Estimate the CPU time of a cold build, or return None if none is known."""
        known = self._timing(step)
        # Each target is one more compile of every file, beside the one for the host.
        return known.cpu_seconds * (1 + len(step.targets)) / (1 + known.targets) if known else None

    def seconds(self, step: Step, jobs: int | None = None) -> float | None:
        """Estimate how long a cold build takes with `jobs` slots, or all, or return None if none is known."""
        known = self._timing(step)
        cpu_seconds = self.cpu_seconds(step)
        if known is None or cpu_seconds is None:
            return None
        parallel_seconds = max(0.0, cpu_seconds - known.serial_seconds)
        return known.serial_seconds + parallel_seconds / (jobs or self._jobs)
