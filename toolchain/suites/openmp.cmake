# Declares each of OpenMP's lit tests to ctest: those of offloading, or those of the host's runtime.

find_program(OPENMP_FILECHECK_EXECUTABLE FileCheck REQUIRED)
find_program(OPENMP_NOT_EXECUTABLE not REQUIRED)
get_filename_component(rockbuild_llvm "${OPENMP_FILECHECK_EXECUTABLE}/../.." ABSOLUTE)
if(NOT EXISTS "${rockbuild_llvm}/utils/lit")
  message(FATAL_ERROR "OpenMP's tests need lit, which only the prebuilt LLVM has")
endif()

# Adds a ctest test for each file below `folder` that lit can run. `site` is upstream's configuration of the suite,
# and `amendment` is Python code that runs just before that hands over to the suite's lit.cfg.
function(rockbuild_declare_lit_tests folder site amendment)
  # Behind a launcher these folders lie elsewhere, and only a test's arguments say where.
  set(source "${CMAKE_SOURCE_DIR}/..")
  cmake_path(NORMAL_PATH source)
  string(REGEX REPLACE "/$" "" source "${source}")
  set(places "--param=build=${CMAKE_BINARY_DIR}" "--param=source=${source}" "--param=llvm=${rockbuild_llvm}")
  file(READ "${site}" text)
  string(REPLACE "lit_config.load_config(" "${amendment}\nlit_config.load_config(" text "${text}")
  string(REPLACE "\"${CMAKE_BINARY_DIR}" "lit_config.params['build'] + \"" text "${text}")
  string(REPLACE "\"${source}" "lit_config.params['source'] + \"" text "${text}")
  string(REPLACE "\"${rockbuild_llvm}" "lit_config.params['llvm'] + \"" text "${text}")
  # lit would drop the variables by which a launcher leads to a GPU.
  file(WRITE "${CMAKE_BINARY_DIR}/suite/tests/lit.site.cfg" "import os\nconfig.environment.update(os.environ)\n${text}")

  file(GLOB_RECURSE files RELATIVE "${folder}" CONFIGURE_DEPENDS "${folder}/*.c" "${folder}/*.cpp")
  list(FILTER files EXCLUDE REGEX "(^|/)Inputs/")
  foreach(name IN LISTS files)
    add_test(NAME "${name}" COMMAND python3 -B "${rockbuild_llvm}/bin/lit" --verbose ${places} "suite/tests/${name}")
    set_tests_properties("${name}" PROPERTIES
      ENVIRONMENT "PYTHONPATH=${rockbuild_llvm}/utils/lit" SKIP_REGULAR_EXPRESSION "(UNSUPPORTED|XFAIL): lib")
    # lit replaces the commands for another kind of device by one that always passes.
    file(STRINGS "${folder}/${name}" commands REGEX "RUN:")
    if(commands MATCHES "%libomptarget-" AND NOT commands MATCHES "generic|amdgcn")
      set_tests_properties("${name}" PROPERTIES DISABLED TRUE)
    endif()
  endforeach()
endfunction()

function(rockbuild_declare_offload_tests)
  set(CURRENT_TARGET amdgcn-amd-amdhsa)
  set(CMAKE_CURRENT_SOURCE_DIR "${CMAKE_SOURCE_DIR}/test")
  set(LIBOMPTARGET_DEBUG False)
  set(LIBOMPTARGET_TEST_GPU_PGO False)
  set(OPENMP_TEST_Fortran_COMPILER "")
  # Upstream asks the compiler for these with a project that this component's source lacks.
  set(OPENMP_TEST_OPENMP_FLAGS "-fopenmp -pthread")
  set(OPENMP_TEST_COMPILER_FEATURES "['clang']")
  set(OFFLOAD_DEVICE_INFO_EXECUTABLE "${CMAKE_BINARY_DIR}/llvm-offload-device-info")
  set(OFFLOAD_TBLGEN_EXECUTABLE "${CMAKE_BINARY_DIR}/offload-tblgen")
  set(LIBOMPTARGET_OPENMP_HEADER_FOLDER "${rockbuild_llvm}/include")
  set(LIBOMPTARGET_OPENMP_HOST_RTL_FOLDER "${rockbuild_llvm}/lib/x86_64-pc-linux-gnu")
  set(LIBOMPTARGET_LLVM_LIBRARY_INTDIR "${rockbuild_llvm}/lib")
  configure_file("${CMAKE_SOURCE_DIR}/test/lit.site.cfg.in" "${CMAKE_BINARY_DIR}/suite/offload.cfg" @ONLY)
  # A program that finds no GPU would compute on the host, and pass.
  rockbuild_declare_lit_tests("${CMAKE_SOURCE_DIR}/test" "${CMAKE_BINARY_DIR}/suite/offload.cfg" [=[
import subprocess
listing = subprocess.run([lit_config.params['llvm'] + '/bin/offload-arch'], stdout=subprocess.PIPE, text=True)
if 'gfx' not in listing.stdout:
    lit_config.fatal('these tests need an AMD GPU, and offload-arch finds none')
config.amdgpu_test_arch = next(gpu for gpu in listing.stdout.split() if gpu.startswith('gfx'))
config.test_extra_flags += ' --offload-arch=' + config.amdgpu_test_arch
# Kernels that are compiled at run time are linked by the lld on PATH.
config.environment['PATH'] = lit_config.params['llvm'] + '/bin:' + config.environment['PATH']]=])
endfunction()

function(rockbuild_declare_tests)
  if(TARGET omptarget)
    rockbuild_declare_offload_tests()
  else()
    rockbuild_declare_lit_tests("${CMAKE_SOURCE_DIR}/runtime/test" "${CMAKE_BINARY_DIR}/runtime/test/lit.site.cfg" "")
  endif()
endfunction()

enable_testing()
cmake_language(DEFER CALL rockbuild_declare_tests)
