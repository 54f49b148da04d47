<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="1.0a20260102" time="0.2" tests="5" errors="0" failures="0" skipped="0">
    <testcase classname="build" name="draft" time="0" />
    <testcase classname="build" name="notes" time="0" />
    <testcase classname="build" name="greeter" time="0" />
    <testcase classname="build" name="tool" time="0" />
    <testcase classname="verify" name="dist/rocm" />
  </testsuite>
</testsuites>
