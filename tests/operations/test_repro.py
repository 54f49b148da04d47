"""`repro`."""

from support.stack import write

LEAKY = """
    string(RANDOM noise)
    file(WRITE ${CMAKE_BINARY_DIR}/noise.txt ${noise})
    file(WRITE ${CMAKE_BINARY_DIR}/folder.txt ${CMAKE_BINARY_DIR})
    install(FILES data.txt ${CMAKE_BINARY_DIR}/noise.txt ${CMAKE_BINARY_DIR}/folder.txt DESTINATION share/leaky)
"""


def test_a_sound_stack_is_built_twice_even_if_cached(stack):
    stack.add_library("base", "sizeof __FILE__ + __TIME__[7]")
    stack.add_library("top", "base()", needed="base")
    stack.build("--debug-info")
    ran = stack.run("repro", "--json")
    assert ran.json["differences"] == [] and set(ran.json["components"]) == {"base", "top"}
    assert ran.err.count("base: built") == 2
    named = stack.run("repro", "top")
    assert (named.err.count("top: built"), named.err.count("base: built")) == (2, 0)


def test_each_differing_file_is_named_and_only_sound_results_are_cached(stack):
    stack.add("leaky", LEAKY)
    stack.add("sound", "install(FILES data.txt DESTINATION share/sound)")
    write(stack.root / "bin/diffoscope", '#!/bin/sh\ndiff "$3" "$4" > "$2"\n').chmod(0o755)
    ran = stack.run("repro", "--json", code=1, env={"PATH": f"{stack.root}/bin:{stack.environment['PATH']}"})
    assert [each["path"] for each in ran.json["differences"]] == ["share/leaky/folder.txt", "share/leaky/noise.txt"]
    assert "share/leaky/noise.txt" in ran.err
    assert "and-deeper" in (stack.root / ran.json["differences"][0]["folder"] / "diffoscope.txt").read_text()
    assert stack.plan().statuses == {"leaky": "pending", "sound": "cached"}


def test_a_cached_result_that_differs_from_fresh_builds_is_reported(stack):
    cmake = "file(WRITE x [$ENV{ROCKBUILD_COMPILE_CACHE}])\ninstall(FILES x TYPE DATA)"
    stack.add("impure", cmake)
    stack.build("--compiler-cache")
    assert stack.run("repro", "--json", code=1).json["differences"][0]["between"] == ["first", "cached"]
