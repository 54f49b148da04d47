"""Build AMD's ROCm stack from source.

    import rockbuild

    settings = rockbuild.Settings(targets="gfx942,gfx1100", profile="core")
    outcome = rockbuild.build(settings, listener=print)
    print(outcome.ok, outcome.dist)

docs/python-api.md has the rest.
"""

from rockbuild.api import build, load, plan
from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.model.outcome import ComponentOutcome, Outcome
from rockbuild.model.settings import Settings
from rockbuild.model.version import __version__ as __version__

__all__ = ["ComponentOutcome", "Outcome", "RockbuildError", "Settings", "UsageError", "build", "load", "plan"]
