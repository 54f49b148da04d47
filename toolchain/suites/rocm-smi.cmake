# Builds rsmitst, and declares each of its cases to ctest. Upstream's CMake file would download GoogleTest.

function(rockbuild_declare_tests)
  include(GoogleTest)
  find_package(GTest REQUIRED)

  set(folder "${CMAKE_SOURCE_DIR}/tests/rocm_smi_test")
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cc" "${folder}/functional/*.cc")
  add_executable(rsmitst ${sources})
  target_include_directories(rsmitst PRIVATE "${folder}/..")
  target_compile_options(rsmitst PRIVATE -O0 -w)
  target_link_libraries(rsmitst PRIVATE rocm_smi64 GTest::gtest dl)

  # Each case loops over the GPUs, so it would pass on a machine that has none.
  gtest_discover_tests(rsmitst TEST_FILTER "rsmitstReadOnly.*" DISCOVERY_TIMEOUT 120
    PROPERTIES RUN_SERIAL TRUE FAIL_REGULAR_EXPRESSION "No monitor devices found")
  # These change the clocks, fans, power limits and partitions of the machine's GPUs.
  gtest_discover_tests(rsmitst TEST_FILTER "-rsmitstReadOnly.*" DISCOVERY_TIMEOUT 120 PROPERTIES DISABLED TRUE)
endfunction()

enable_testing()
cmake_language(DEFER CALL rockbuild_declare_tests)
