"""Check for the optional libraries that only some features need."""

import importlib.util
import sys

from rockbuild.basics.errors import UsageError

_MODULES = {"remote": ("obstore", "cryptography"), "cluster": ("obstore", "cryptography", "distributed")}


def require_extra(extra: str, feature: str) -> None:
    """Raise a UsageError that names `feature` unless the libraries of a pip extra are installed."""
    absent = [name for name in _MODULES[extra] if importlib.util.find_spec(name) is None]
    if absent:
        hint = (
            f"install rockbuild with its extra [{extra}], or run `{sys.executable} -m pip install {' '.join(absent)}`"
        )
        raise UsageError("missing-extra", f"{feature} needs {' and '.join(absent)}", hint=hint)
