"""Examine the driver and each GPU for `doctor`. No ROCm program is started, so no tree is needed."""

import errno
import os
from collections.abc import Sequence
from dataclasses import replace

from rockbuild.basics.errors import RockbuildError
from rockbuild.dist.stack import STACK_PATH, read_stack
from rockbuild.model import gpu_driver, gpu_variables
from rockbuild.model.findings import Finding
from rockbuild.model.gpu_driver import KFD_DEVICE, KfdGpu
from rockbuild.model.gpu_driver_faults import driver_faults
from rockbuild.model.gpu_variables import GpuFilter
from rockbuild.operations import doctor_devices
from rockbuild.operations.doctor_coverage import Coverage
from rockbuild.planner.plan import Project
from rockbuild.planner.steps import Step

_NO_ATOMICS = (
    "it has no PCIe atomics, so atomics on fine-grained host or managed memory silently do nothing, "
    "and kernels that use printf, assert or malloc do not start"
)
_NO_ATOMICS_HINT = (
    "use a slot that is wired to the CPU, or pass the GPU to a virtual machine as a single function; "
    "otherwise use atomics only on memory from hipMalloc or allocated with hipHostMallocNonCoherent, "
    "and compile with -O2 -DNDEBUG -mprintf-kind=buffered"
)


def examine_gpus(project: Project, steps: Sequence[Step], *, required: bool) -> list[Finding]:
    """Report on the driver and each GPU. If a GPU is `required` and none is usable, the causes are errors."""
    report = _Report()
    coverage = _read_coverage(project, steps, report)
    _Examination(coverage, report).run()
    return report.findings(required=required)


class _Report:
    """The findings so far, and the GPUs that none of them has ruled out."""

    def __init__(self) -> None:
        self.usable: list[KfdGpu] = []
        self._findings: dict[str, Finding] = {}
        self._blocking_subjects: set[str] = set()

    def add(self, subject: str, text: str, hint: str | None = None) -> None:
        self._findings[subject] = Finding(subject, text, hint)

    def rule_out(self, gpus: Sequence[KfdGpu], subject: str, text: str, hint: str | None) -> None:
        """Add a finding that keeps programs from these GPUs, or from one that the driver does not list."""
        self.add(subject, text, hint)
        self._blocking_subjects.add(subject)
        self.discard(gpus)

    def discard(self, gpus: Sequence[KfdGpu]) -> None:
        """Count these GPUs as unusable, without blaming a finding."""
        self.usable = [gpu for gpu in self.usable if gpu not in gpus]

    def findings(self, *, required: bool) -> list[Finding]:
        failing = self._blocking_subjects if required and not self.usable else set()
        return [_as_error(each) if each.subject in failing else each for each in self._findings.values()]


def _as_error(finding: Finding) -> Finding:
    return replace(finding, error=RockbuildError("no-gpu", f"no usable GPU: {finding.text}", hint=finding.hint))


def _read_coverage(project: Project, steps: Sequence[Step], report: _Report) -> Coverage:
    """Return the coverage of the tree if there is one, or else of the plan. An unreadable tree is reported."""
    tree = project.settings.dist
    if (tree / STACK_PATH).is_file():
        try:
            return Coverage.of_tree(project, read_stack(tree))
        except RockbuildError as error:
            report.add("tree", error.message, error.hint)
    return Coverage.of_plan(project, steps)


class _Examination:
    """What Linux says about the GPUs, and the checks that turn it into findings."""

    def __init__(self, coverage: Coverage, report: _Report) -> None:
        self._coverage = coverage
        self._report = report
        self._driver = gpu_driver.read_driver()
        self._topology = gpu_driver.read_topology()
        self._cards = gpu_driver.read_pci_gpus()
        self._gpus = self._topology.gpus
        self._open_errors = {gpu.node: gpu_driver.error_opening(gpu.render_device) for gpu in self._gpus}
        # ROCr does not count a GPU whose render node is absent, or is forbidden by a cgroup.
        skipped_nodes = [
            node for node, error in self._open_errors.items() if error and error.errno in (errno.ENOENT, errno.EPERM)
        ]
        self._counted = [gpu for gpu in self._gpus if gpu.node not in skipped_nodes]
        self._uncounted_nodes = [*skipped_nodes, *self._topology.forbidden_nodes]
        self._filters = gpu_variables.filters_of_hip(self._counted)
        self._visible = self._filters[-1].visible if self._filters else self._counted

    def run(self) -> None:
        self._report.usable = list(self._gpus)
        self._check_driver()
        self._check_permissions()
        for gpu in self._gpus:
            self._check_target(gpu)
            self._check_known_faults(gpu)
            if not gpu.has_atomics:
                self._report.add(f"{self._subject(gpu)} atomics", _NO_ATOMICS, _NO_ATOMICS_HINT)
        self._check_unlisted()
        if self._counted:
            self._check_filters()

    def _subject(self, gpu: KfdGpu) -> str:
        """Name a GPU by its number in ROCR_VISIBLE_DEVICES, or by its node if ROCr does not count it."""
        return f"gpu {self._counted.index(gpu)}" if gpu in self._counted else f"node {gpu.node}"

    def _check_driver(self) -> None:
        lists_gpus = bool(self._gpus or self._topology.forbidden_nodes)
        name = " ".join(filter(None, ["amdgpu", self._driver.own_version, "on Linux", self._driver.linux]))
        if not os.path.exists(gpu_driver.system_path(KFD_DEVICE)):
            text, hint = doctor_devices.explain_no_kfd(self._driver, self._cards.values(), lists_gpus=lists_gpus)
            self._report.rule_out(self._gpus, "driver", text, hint)
        elif not lists_gpus:
            hint = "`sudo dmesg | grep -e amdgpu -e kfd` says why; a container must have the host's /sys"
            self._report.rule_out((), "driver", f"{name} lists no GPU for computing", hint)
        else:
            self._report.add("driver", name)

    def _check_permissions(self) -> None:
        """Report whether this user can open /dev/kfd and each GPU's render node."""
        if not os.path.exists(gpu_driver.system_path(KFD_DEVICE)):
            return
        kfd_error = gpu_driver.error_opening(KFD_DEVICE)
        if kfd_error:
            text, hint = doctor_devices.explain_open_error(KFD_DEVICE, kfd_error)
            self._report.rule_out(self._gpus, "kfd", text, hint)
        for gpu in self._gpus:
            if error := self._open_errors[gpu.node]:
                self._report_open_error(gpu, error)
        if self._topology.forbidden_nodes:
            text = f"a cgroup keeps {len(self._topology.forbidden_nodes)} of the machine's GPUs from this process"
            self._report.rule_out((), "cgroup", text, doctor_devices.ASK_FOR_GPU)
        if not kfd_error and not any(self._open_errors.values()):
            devices = [KFD_DEVICE, *(gpu.render_device for gpu in self._gpus)]
            self._report.add("access", f"you can open {', '.join(devices)}")

    def _report_open_error(self, gpu: KfdGpu, error: OSError) -> None:
        """Report a render node that cannot be opened. If ROCr counts its GPU, that rules out every GPU."""
        text, hint = doctor_devices.explain_open_error(gpu.render_device, error)
        stops_all = gpu in self._counted
        if stops_all and len(self._gpus) > 1:
            text += ", which stops ROCm from using any GPU"
        self._report.rule_out(self._gpus if stops_all else [gpu], f"{self._subject(gpu)} access", text, hint)

    def _check_target(self, gpu: KfdGpu) -> None:
        """Report which processor a GPU is, and whether there is device code for it."""
        card = gpu_driver.card_of(gpu, self._cards)
        name = f"{card.name} at {card.address}" if card else "AMD GPU"
        if not gpu.target:
            text = f"{name}: the driver does not name its target"
            self._report_coverage(gpu, text, "use a newer kernel", is_covered=False)
            return
        posing_as = self._check_override(gpu)
        verdict = self._coverage.judge(posing_as or gpu.target)
        target = f"{gpu.target} posing as {posing_as}" if posing_as else gpu.target
        text = f"{name}, {target}: {verdict.text}"
        self._report_coverage(gpu, text, verdict.hint, is_covered=verdict.is_covered)

    def _report_coverage(self, gpu: KfdGpu, text: str, hint: str | None, *, is_covered: bool) -> None:
        """Add the finding about a GPU's device code. For a GPU that the user hides, it is never a warning."""
        subject = self._subject(gpu)
        hidden_by = next((each.variable for each in self._filters if gpu in each.hidden), None)
        if hidden_by:
            self._report.add(subject, f"{text}; {hidden_by} hides it")
            if not is_covered:
                self._report.discard([gpu])
        elif is_covered:
            self._report.add(subject, text, hint)
        else:
            covered = [other for other in self._visible if self._is_covered(other)]
            if covered and gpu in self._visible:
                setting = gpu_variables.setting_that_leaves(covered, self._counted)
                hint = (hint or "") + f"; to keep programs off it, set {setting}"
            self._report.rule_out([gpu], subject, text, hint)

    def _is_covered(self, gpu: KfdGpu) -> bool:
        variable = self._override_variable(gpu)
        target = gpu_variables.overriding_processor(variable) if variable else gpu.target
        return target is not None and self._coverage.judge(target).is_covered

    def _override_variable(self, gpu: KfdGpu) -> str | None:
        """Return the name of the variable that overrides a GPU's processor, if one is set."""
        if gpu not in self._counted:
            return None
        # The variable has ROCr's number for the node, which skips the nodes that ROCr does not count.
        uncounted_before = sum(node < gpu.node for node in self._uncounted_nodes)
        return gpu_variables.override_of(gpu.node - uncounted_before)

    def _check_override(self, gpu: KfdGpu) -> str | None:
        """Report a variable that makes a GPU pose as another processor, and return that processor."""
        variable = self._override_variable(gpu)
        if not variable:
            return None
        posing_as = gpu_variables.overriding_processor(variable)
        setting = f"{variable}={os.environ[variable]}"
        if not posing_as:
            text = f"{setting} is not of the form 11.0.0, so ROCm does not start"
            self._report.rule_out(self._gpus, variable, text, f"unset {variable}")
            return None
        if posing_as == gpu.target:
            return None
        text = f"{setting} makes this GPU run code for {posing_as}, which can crash or give wrong numbers"
        self._report.add(f"{self._subject(gpu)} override", text, f"unset {variable}, and build for {gpu.target}")
        return posing_as

    def _check_known_faults(self, gpu: KfdGpu) -> None:
        """Report the known faults of Linux or of firmware that affect this GPU with this release."""
        card = gpu_driver.card_of(gpu, self._cards)
        for fault in driver_faults():
            in_release = fault.affects_release(self._coverage.version, self._coverage.patches)
            if in_release and fault.affects_machine(self._driver, gpu, card):
                subject = f"{self._subject(gpu)} {'firmware' if fault.firmware else 'kernel'}"
                text = f"{fault.text} ({fault.source})"
                if fault.fatal:
                    self._report.rule_out([gpu], subject, text, fault.hint)
                else:
                    self._report.add(subject, text, fault.hint)

    def _check_unlisted(self) -> None:
        """Report the GPUs on the PCI bus that the driver does not list."""
        listed = [gpu_driver.card_of(gpu, self._cards) for gpu in self._gpus]
        for card in self._cards.values():
            may_be_forbidden = card.driver == "amdgpu" and self._topology.forbidden_nodes
            if card not in listed and not may_be_forbidden:
                text, hint = doctor_devices.explain_unlisted(card)
                self._report.rule_out((), f"pci {card.address}", f"{card.name}: {text}", hint)

    def _check_filters(self) -> None:
        """Report the variables that hide GPUs. Each chooses among the GPUs that the layer below it offers."""
        for position, each in enumerate(self._filters):
            text = self._describe_filter(each)
            hides_all = bool(each.offered) and not each.visible
            if hides_all or any(gpu in self._report.usable for gpu in each.hidden):
                # A later variable left alone would name other GPUs than it does now.
                variables = " and ".join(later.variable for later in self._filters[position:])
                self._report.rule_out(each.hidden, each.variable, text, f"if you did not mean that, unset {variables}")
            else:
                self._report.add(each.variable, text)
        self._check_opencl_filter()

    def _check_opencl_filter(self) -> None:
        """Report the variable that hides GPUs from OpenCL. It rules out none, since HIP can still use them."""
        variable = gpu_variables.OPENCL_FILTER
        if variable not in os.environ:
            return
        offered = gpu_variables.gpus_left_by_rocr(self._counted)
        of_opencl = GpuFilter(variable, offered, gpu_variables.visible_gpus(variable, offered))
        hint = f"if you did not mean that, unset {variable}" if of_opencl.hidden else None
        self._report.add(variable, self._describe_filter(of_opencl, " from OpenCL"), hint)

    def _describe_filter(self, gpu_filter: GpuFilter, from_whom: str = "") -> str:
        """Say which GPUs a variable hides, and what its numbers mean if ROCr's variable has changed them."""
        names = ", ".join(map(self._subject, gpu_filter.hidden)) or "no GPU"
        text = f'{gpu_filter.variable}="{os.environ[gpu_filter.variable]}" hides {names}{from_whom}'
        if gpu_filter.offered and gpu_filter.offered != self._counted:
            numbers = ", ".join(f"{number} is {self._subject(gpu)}" for number, gpu in enumerate(gpu_filter.offered))
            text += f"; it counts only the GPUs that {gpu_variables.ROCR_FILTER} leaves, so {numbers}"
        return text
