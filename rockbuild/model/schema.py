"""This module models recipes as they are written. Releases are in model/manifest.py.

Field descriptions and the models' docstrings become the editor schema and docs/reference/manifest-keys.md.
"""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from rockbuild.model.fields import (
    Environment,
    Flags,
    Function,
    InnerPath,
    InnerPaths,
    Keys,
    Libraries,
    LinkTarget,
    Name,
    Names,
    Options,
    Patterns,
    Size,
    Sizes,
    Table,
    TargetPatterns,
    Text,
    Variable,
    Variables,
)

# Earlier versions had these keys, which only saved time. They are dropped from a manifest or lockfile as it is read.
RETIRED_KEYS = frozenset({"build.precompile"})


def _with_reasons(value: Any) -> Any:
    """Let a name or a list of names stand for a table of exclusions whose reasons are empty."""
    names = [value] if isinstance(value, str) else value
    return dict.fromkeys(map(str, names), "") if isinstance(names, list | tuple) else names


Exclusions = Annotated[
    dict[str, str], BeforeValidator(_with_reasons), WithJsonSchema({"type": ["string", "array", "object"]})
]


BuildType = Literal["Release", "RelWithDebInfo", "Debug", "MinSizeRel"]


def _in_any_case(value: Any) -> Any:
    """Return the build type that a value names, whatever its case."""
    return next((name for name in get_args(BuildType) if name.lower() == str(value).lower()), value)


class Build(Table):
    """The `[build]` table of a recipe says how the component is built, and what resources that takes."""

    system: Literal["cmake", "meson", "autotools", "python", "make", "copy"] | None = Field(
        None,
        description="The build system. By default rockbuild detects it from the source. `copy` installs the source "
        "as it is.",
    )
    toolchain: Literal["host", "clang", "hip"] = Field(
        "host",
        description="The compiler: `host` is the GCC of the build root, `clang` is ROCm's Clang, and `hip` also "
        "compiles GPU code.",
    )
    type: Annotated[BuildType, BeforeValidator(_in_any_case)] = Field(
        "Release",
        description="The build type, which chooses optimisation and debug information. Its case does not matter.",
    )
    project_dir: InnerPath = Field(".", description="The folder within the source that holds the top of the project.")
    install_dir: InnerPath = Field(
        ".", description="The folder within the ROCm tree that the component gets as its install prefix."
    )
    options: Options = Field(
        {},
        description="Options of the build system, such as CMake cache variables. A value is text, a number, a "
        "boolean or a list. In `CMAKE_*_FLAGS`, both `$` and `$$` give one `$`.",
    )
    sandbox_options: Options = Field(
        {},
        description="More options that apply only in the sandbox, such as a compiler from `system-packages`. "
        "`options` and `--set` override them.",
    )
    environment: Environment = Field({}, description="Environment variables that the build gets.")
    flags: Flags = Field(
        (),
        description="Compiler flags for both CPU and GPU code. Give a list, or one string that is split as a shell "
        "would split it. Every character, even `$`, reaches the compiler. A line break is refused.",
    )
    host_flags: Flags = Field((), description="Compiler flags for CPU code only, written like `flags`.")
    device_flags: Flags = Field((), description="Compiler flags for GPU code only, written like `flags`.")
    link_flags: Flags = Field((), description="Linker flags, written like `flags`.")
    make_build: Flags = Field(
        (), description="With make or autotools, the goals and variables that make is given to build."
    )
    make_install: Flags = Field(
        (), description="With make or autotools, the goals and variables that make is given in place of `install`."
    )
    asan: bool = Field(
        False,
        description="Whether to build CPU code with AddressSanitizer. If it is given, it overrides `--asan`.",
    )
    asan_flags: Flags = Field(
        (), description="Compiler flags for CPU code that apply only with AddressSanitizer, written like `flags`."
    )
    memory_per_job: Size = Field(
        "500M", description="The most memory that one compile needs. rockbuild uses this until it has measured one."
    )
    memory_per_link: Size | None = Field(
        None,
        description="The most memory that one link needs, until rockbuild has measured one. By default a link needs "
        "as much as a compile.",
    )
    memory_fixed: Sizes = Field(
        {},
        description="The memory that the build needs however few jobs it runs. Give a size such as `8G`, or a table "
        "of sizes by GPU target, of which the largest counts.",
    )
    work_disk: Sizes = Field(
        {}, description="The most disk space that the component's work folder needs, written like `memory-fixed`."
    )
    least_jobs: int = Field(
        1,
        ge=1,
        le=64,
        description="The smallest fixed number of jobs with which the component builds correctly. It gets that many "
        "even if `-j` and the memory allow fewer.",
    )
    jobserver: bool = Field(
        True,
        description="Set it to `false` for a build tool that cannot share jobs through make's jobserver. The build "
        "then gets a fixed number of jobs, which `ROCKBUILD_JOBS` holds.",
    )
    jobs_variable: Variable | None = Field(
        None,
        description="A CMake variable that receives the fixed number of jobs, for a generator that starts its own "
        "threads. It implies `jobserver = false`. A change of that number causes no rebuild.",
    )
    disk: Size | None = Field(
        None,
        description="The size of the installed files, such as `2G`. rockbuild uses it to check for free disk space.",
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_retired_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if f"build.{key}" not in RETIRED_KEYS}


class Install(Table):
    """The `[install]` table of a recipe changes the files that the component has installed."""

    links: dict[InnerPath, LinkTarget] = Field({}, description='Symbolic links to add, as `"path" = "target"`.')
    files: dict[InnerPath, InnerPath] = Field({}, description='Files to add from `toolchain/`, as `"path" = "file"`.')
    remove: Patterns = Field(
        (),
        description="Patterns of installed paths to leave out. A pattern that starts with `/` matches what the "
        "component installs outside its prefix.",
    )
    per_target: TargetPatterns = Field(
        (),
        description="Patterns with `{target}`, such as `share/db/{target}*`. A file or folder is left out if it "
        "matches for a GPU processor that the component is not built for.",
    )
    extras: Patterns = Field(
        (),
        description="Patterns of paths that other components can use as they build, but that the ROCm tree gets only "
        "with `--extras`. Links to these paths are left out with them.",
    )
    drop_libraries: dict[Name, dict[Text, Function]] = Field(
        {},
        description='System libraries that the files were linked with and must do without, as `"libz3.so.4" = { '
        '"Z3_*" = "abort" }`. A call of a function that matches a pattern goes to the named function of the C '
        "library. The longest pattern wins.",
    )


class Gpu(Table):
    """The `[gpu]` table of a recipe says how the component is told its GPU targets, and which it supports."""

    variable: Variables = Field(
        description="The options, such as CMake variables, that receive the list of GPU targets."
    )
    exclude: Exclusions = Field(
        {},
        description="The targets, families or patterns that the component does not support. Give a list, or a table "
        'of `name = "reason"`.',
    )
    generic: bool = Field(
        True,
        description="Whether the component accepts generic targets. If `false`, a generic target is replaced by the "
        "processors that it covers.",
    )
    features: bool = Field(
        True,
        description="Whether the component accepts target features. If `false`, `:xnack` and `:sramecc` suffixes are "
        "dropped.",
    )
    spread: bool = Field(
        False,
        description="Whether a cluster compiles each target on a different worker. This suits libraries that are "
        "mostly GPU code.",
    )


class Check(Table):
    """The `[check]` table of a recipe says what a correct install of the component holds and does."""

    files: InnerPaths = Field((), description="Paths or patterns that must exist. They must not be Git LFS pointers.")
    libraries: Libraries = Field(
        (),
        description="Shared libraries with their versions. `lib/libx.so.4.2` requires that `lib/libx.so.4` has that "
        "SONAME, and leads to a file of version 4.2. The check is skipped under `develop`, and when an extending "
        "manifest changes `source`.",
    )
    device_code: InnerPaths = Field(
        (), description="Files that must hold GPU code for exactly the component's targets."
    )
    kernel_files: InnerPaths = Field(
        (),
        description="Patterns with `{target}` that must match files for exactly the component's targets. The files "
        "must not be Git LFS pointers.",
    )
    smoke: Names = Field(
        (), description="The smoke programs that must pass. Each is a small test in a folder of `toolchain/smoke`."
    )


class Tests(Table):
    """The `[tests]` table of a recipe says how the component's own tests are built and run."""

    options: Options = Field({}, description="The build options that turn on the tests and benchmarks.")
    needs_gpu: bool = Field(
        True, description="Whether the tests need a GPU. If `false`, `rockbuild test` runs them without `--gpu`."
    )
    build_depends: Names = Field((), description="Components that only the tests need.")
    system_packages: Names = Field((), description="Debian packages that only the tests need.")
    programs: InnerPaths = Field(
        (), description="Test programs that ctest does not list, as paths in the folder where the tests are built."
    )
    cmake: InnerPath | None = Field(
        None,
        description="A CMake file in `toolchain/` that declares tests which the project does not declare to ctest. "
        "Only `rockbuild test` has CMake read it, at the first `project()` call. "
        "The variable `ROCKBUILD_PROCESSORS` lists the GPU processors that the tests are for.",
    )
    gpu: Gpu | None = Field(None, description="The `[gpu]` table of a component in which only the tests have GPU code.")


class RecipeFields(Table):
    """These are the keys of a recipe that a manifest may override."""

    license: str | None = Field(None, description="The component's licence, as an SPDX expression.")
    note: Text | None = Field(
        None,
        description="Something that whoever builds the component should know, such as a feature that it lacks. "
        "`plan`, `build` and `list` print it.",
    )
    runtime: bool = Field(
        False,
        description="Whether the component is part of the GPU runtime, which `--asan` builds with AddressSanitizer.",
    )
    depends: Names = Field(
        (), description="Components that this one needs both to build and to run. They go into the ROCm tree with it."
    )
    build_depends: Names = Field((), description="Components that this one needs only to build.")
    needs_extras: Names = Field(
        (),
        description="Dependencies whose `install.extras` files this component needs to build. Only `--against` uses "
        "this key, to check the other tree.",
    )
    optional_depends: dict[Name, Variable] = Field(
        {},
        description='Components to use if possible, as `component = "CMAKE_SWITCH"`. Each becomes a dependency, with '
        "its switch on, if the release pins it, it supports one of the targets, and no option turns the switch off.",
    )
    optional_unless: dict[Name, Keys] = Field(
        {},
        description="GPU targets that switch an optional dependency off, as `component = [targets]`. One of the "
        "targets is enough.",
    )
    system_packages: Names = Field(
        (),
        description="Debian packages to add to the build root for this component. The libraries that it links from "
        "them are copied into the ROCm tree.",
    )
    python_packages: Names = Field(
        (), description="Python packages of rockbuild's own environment that the component's code generators import."
    )
    build: Build = Field(Build.model_construct(), description="How the component is built.")
    install: Install = Field(Install.model_construct(), description="Changes to the installed files.")
    gpu: Gpu | None = Field(
        None,
        description="How the component is told its GPU targets. Without this table it never sees them, and one build "
        "of it serves all targets.",
    )
    check: Check = Field(Check.model_construct(), description="What a correct install holds and does.")
    tests: Tests | None = Field(None, description="How the component's own tests are built and run.")

    @field_validator("optional_depends")
    @classmethod
    def _distinct_switches(cls, switches: dict[str, str]) -> dict[str, str]:
        if len(set(switches.values())) < len(switches):
            raise ValueError("each optional dependency needs a switch of its own")
        return switches


class Recipe(RecipeFields):
    """A recipe, in `components/NAME.toml`, says how to build one component, whatever its version."""

    summary: str = Field(description="One line that says what the component is.")
    format: Literal[1] = Field(1, description="The version of this file format.")
    aliases: Names = Field((), description="Other names by which commands and manifests may refer to the component.")
    cmake_packages: Names = Field(
        (),
        description="The names under which CMake's `find_package` finds the component. They are hidden from "
        "components that do not depend on it, so adding a name rebuilds those components.",
    )
