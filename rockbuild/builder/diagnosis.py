"""Finding the first real error in a build's output."""

import re
from collections import deque

_CONTEXT_LINES = 12
_ENDING_LINES = 500
_ERROR = re.compile(
    r"^CMake Error|(^|[\s:])(fatal )?error: |undefined reference to|^Traceback \(most|: (command )?not found$"
    r"|No space left on device|ld(\.\w+)?: cannot find|: (Error|Fatal error): |^\S*meson\S*:\d+:\d+: ERROR: |^ERROR: "
    r"|^make\S*: [\w.+-]+: No such file"
)
# A compiler says this after its linker or assembler gave the cause, which GNU ld does not call an error.
_SUMMARY = re.compile(r"ld returned \d+ exit status|(linker|assembler) command failed")
_KILLED = re.compile(
    r"Killed signal terminated|unable to execute command: Killed|killed by signal 9|terminated with signal 9"
    r"|^FAILED: \[code=(137|9)\]|^Killed$|: Killed$|Subprocess killed|virtual memory exhausted|out of memory"
    r"|Cannot allocate memory|(what\(\): +|exception of type )std::bad_alloc"
    r"|TerminatedWorkerError|BrokenProcessPool|SIGKILL\(-9\)|<Signals\.SIGKILL|^MemoryError"
)
_NETWORK = re.compile(
    r"rockbuild: no downloads|Could(n't| not) resolve|Temporary failure in name resolution|Network is unreachable"
    r"|offline://|[Uu]nsupported proxy|unknown url type: offline|transport '\w+' not allowed|Each download failed"
    r"|No matching distribution|No module named '?pip|\bpip3?: (command )?not found|Failed to clone|file DOWNLOAD"
    r"|externally-managed-environment"
)
# A compiler's warnings and the source that it quotes may hold any of the words above.
_QUOTATION = re.compile(r"\s*\d*\s\|( |$)|.*:\d+: (warning|note): ")
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


class Diagnosis:
    """Reads a command's output line by line, keeping only what a failure message needs."""

    def __init__(self) -> None:
        self.failed = self.killed = False
        self.downloads: list[str] = []  # the first lines that tell of an attempt
        self._in_traceback = False
        self._exception = ""  # the last line of the latest Python traceback
        self._excerpt: list[str] = []
        self._open = False
        self._has_failed_job = False
        self._job: list[str] = []  # the first lines that the latest job printed, but for warnings
        self._command_follows = False
        self._ending: deque[str] = deque(maxlen=_ENDING_LINES)

    @classmethod
    def of(cls, lines: list[str]) -> "Diagnosis":
        diagnosis = cls()
        for line in lines:
            diagnosis.feed(line)
        return diagnosis

    def feed(self, line: str) -> None:
        line = _ESCAPES.sub("", line).rstrip()
        if re.match(r"\[\d+/\d+\] |ninja: |-- ", line) and not line.startswith("ninja: error"):
            self._open, self._job = False, []
            return
        said = "" if _QUOTATION.match(line) else line
        self.killed |= _KILLED.search(said) is not None
        shown = line if len(line) <= 400 else line[:400] + " ..."
        self._ending.append(shown)
        self._note_causes(said, shown)
        self._note_excerpt(line, said, shown)
        if line.startswith("FAILED: "):
            self._job, self._command_follows = [], True
        elif self._command_follows:
            self._command_follows = False
        elif said and len(self._job) < _CONTEXT_LINES and not re.search(r": (warning|NOTE): ", said):
            self._job.append(shown)

    def _note_causes(self, said: str, shown: str) -> None:
        if _NETWORK.search(said) and len(self.downloads) < _CONTEXT_LINES:
            self.downloads.append(shown.strip())
        if "Traceback (most" in said:
            self._in_traceback = True
        elif self._in_traceback and re.match(r"\s*[\w.]+(Error|Exception|Exit|Interrupt)\b", said):
            self._in_traceback, self._exception = False, shown

    def _note_excerpt(self, line: str, said: str, shown: str) -> None:
        if line.startswith("FAILED: ") and not self._has_failed_job:
            self._excerpt, self._open = [], False  # whatever said "error" before this did not stop the build
            self._has_failed_job = True
        elif not self._excerpt and _ERROR.search(said):
            self._excerpt, self._open = [*(self._job if _SUMMARY.search(said) else ()), shown], True
        elif self._open and len(self._excerpt) < _CONTEXT_LINES and line:
            self._excerpt.append(shown)

    def excerpt(self) -> list[str]:
        lines = self._excerpt or [line for line in list(self._ending)[-_CONTEXT_LINES:] if line]
        is_cut = self._exception not in ("", *lines) and any("Traceback (most" in line for line in lines)
        return [*lines, "...", self._exception] if is_cut else lines

    def ending(self) -> str:
        """The last of the output, without the lines that only tell progress."""
        return "".join(f"{line}\n" for line in self._ending)
