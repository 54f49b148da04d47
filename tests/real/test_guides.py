"""The commands of the getting-started page and the five guides, run from the pages themselves on real ROCm."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support.pages import Page

CHECKOUT = Path(__file__).parents[2]
ON_GPU = '"$SIMULATOR" build/dist/rocm gfx1100'

GETTING_STARTED = Page(
    "getting-started.md",
    skipped={"sudo apt-get": "It needs root."},
    replaced={
        "./squares\n": f"{ON_GPU} ./squares\n",
        # The libraries take many minutes to compile, and test_gpu.py runs the GPU checks.
        "build --profile default\nrockbuild verify --gpu": "plan --profile default",
    },
)
GUIDES = [
    Page(
        "application.md",
        skipped={
            "-DGGML_HIP=ON": "It takes hours, and the page says that it has never been run.",
            "build hipblas": "It takes most of an hour, and the page says that hipBLAS has never been built.",
        },
        replaced={"sum/out/sum\n": f"{ON_GPU} sum/out/sum\n"},
    ),
    Page(
        "developing.md",
        skipped={"--watch": "It runs until Ctrl-C. The tests of `build --watch` cover it."},
        replaced={
            # These two take minutes to compile.
            "build rocfft": "plan rocfft",
            "build rocrand": "plan rocrand",
            "--against /opt/rocm": '--against "$CORE"',
        },
    ),
    Page(
        "packaging.md",
        skipped={
            "sudo apt-get": "It needs root. test_installing.py installs debs and rpms.",
            "podman": "It needs a GPU.",
        },
        # ROCr is the part of `core` that runs without LLVM, which would take most of a minute in each format.
        replaced={"--profile core": "rocr"},
    ),
    Page(
        "nightlies.md",
        skipped={"sudo apt-get": "It needs root. `ci/test --services` installs from a signed repository."},
        replaced={
            # As above. The stages would push LLVM too, since ROCr is built with it.
            "--push --profile core": "--push rocm-cmake",
            "--profile core": "rocr",
            # Other tests share the installed wheel, so go on with the tests' own rockbuild, which has the packages.
            "python -m pip install obstore cryptography": f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH",
        },
    ),
    # hwloc and ROCm SMI take minutes to compile.
    Page(
        "adding-a-component.md",
        replaced={"build hwloc": "plan hwloc", './use && echo "the kernel ran"': f"{ON_GPU} ./use"},
    ),
]


@pytest.fixture
def environment(core, tmp_path):
    """The variables of a reader who has installed rockbuild, has told git their name, and has `core` in the cache."""
    if "sandbox," not in core.run("doctor").json["checks"]["mode"]["text"]:
        pytest.skip("the pages show a machine with user namespaces")
    identity = {f"GIT_{role}_{part}": "reader" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    return (os.environ | identity) | {
        "PATH": f"{core.folder}/venv/bin:{os.environ['PATH']}",
        "ROCKBUILD_CACHE_DIR": str(core.cache),
        "XDG_STATE_HOME": str(tmp_path / "state"),
        "SIMULATOR": str(CHECKOUT / "tests/simulator/launch"),
        "CORE": str(core.dist),
        "COLUMNS": "100",
    }


def not_in_a_clone(folder, names):
    """Return what builds and tools have left at the top of the checkout."""
    return [name for name in names if Path(folder) == CHECKOUT and (name[0] == "." or name in ("build", "site"))]


@pytest.mark.parametrize("page", [GETTING_STARTED, *GUIDES], ids=lambda page: page.name)
def test_each_departure_from_a_page_still_fits_it(page):
    assert any(step.shown for step in page.steps())


@pytest.mark.real
def test_getting_started_leads_from_a_clone_to_a_kernel(environment, tmp_path):
    if Path("/dev/kfd").exists():
        pytest.skip("the page shows what `doctor --gpu` says without a GPU")
    clone = tmp_path / "rockbuild"
    shutil.copytree(CHECKOUT, clone, symlinks=True, ignore=not_in_a_clone)
    GETTING_STARTED.follow(clone, environment | {"PATH": os.environ["PATH"], "ROCKBUILD_VENV": ""})


@pytest.mark.real
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guide_works_as_it_is_written(page, environment, tmp_path):
    (tmp_path / "my-rocm").mkdir()
    page.follow(tmp_path / "my-rocm", environment)
