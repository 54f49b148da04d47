<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="1.0a20260103" time="0.18" tests="5" errors="0" failures="1" skipped="1">
    <testcase classname="build" name="draft" time="0" />
    <testcase classname="build" name="notes" time="0" />
    <testcase classname="build" name="greeter" time="0">
      <failure message="greeter failed to configure">greeter failed to configure
CMake Error at CMakeLists.txt:3 (message):
  broken</failure>
    </testcase>
    <testcase classname="build" name="tool" time="0" />
    <testcase classname="verify" name="dist/rocm">
      <skipped message="a component failed" />
    </testcase>
  </testsuite>
</testsuites>
