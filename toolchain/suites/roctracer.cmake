# Builds roctracer's tests, and declares each case of their run.sh to ctest.

set(BUILD_TESTING ON)
set(GPU_TARGETS ${ROCKBUILD_PROCESSORS})
# FindHIP knows nothing of GPU_TARGETS, and keeps its flags only if they are in the cache.
list(TRANSFORM ROCKBUILD_PROCESSORS PREPEND --offload-arch= OUTPUT_VARIABLE rockbuild_flags)
set(HIP_HIPCC_FLAGS "${rockbuild_flags}" CACHE STRING "" FORCE)

function(rockbuild_declare_tests)
  # The copies write into the build folder, so that two users' runs do not meet in /tmp.
  file(READ "${CMAKE_SOURCE_DIR}/test/run.sh" script)
  string(REPLACE "/tmp/" "scratch/" script "${script}")
  # The tracer is preloaded into the test's program alone, and beside whatever a launcher has preloaded.
  string(REPLACE "export LD_PRELOAD=" "tool=" script "${script}")
  string(REPLACE "unset LD_PRELOAD" "tool=" script "${script}")
  string(REPLACE [[eval "$cmdline"]] [[LD_PRELOAD="$tool $LD_PRELOAD" eval "$cmdline"]] script "${script}")
  file(WRITE "${CMAKE_BINARY_DIR}/run-case.sh" "tool=\nmkdir -p scratch\n${script}")
  file(READ "${CMAKE_SOURCE_DIR}/script/check_trace.py" checker)
  string(REPLACE "/tmp/" "scratch/" checker "${checker}")
  file(WRITE "${CMAKE_BINARY_DIR}/test/check_trace.py" "${checker}")

  # The script takes the number of a case, and each line that calls eval_test ends with the name of one.
  file(STRINGS "${CMAKE_SOURCE_DIR}/test/run.sh" cases REGEX "^eval_test ")
  set(number 0)
  foreach(case IN LISTS cases)
    string(REGEX MATCH "[^ ]+$" name "${case}")
    add_test(NAME ${name} COMMAND bash ./run-case.sh ${number})
    # All cases share the files that they write.
    set_tests_properties(${name} PROPERTIES RUN_SERIAL TRUE)
    math(EXPR number "${number} + 1")
  endforeach()
endfunction()

enable_testing()
cmake_language(DEFER CALL rockbuild_declare_tests)
