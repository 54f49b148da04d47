# Builds rocrtst and kfdtest against the libraries of this build, and declares each of their cases to ctest.
# Upstream has them as projects of their own, which need copies of GoogleTest and hwloc that Debian's archive lacks.

# Replaces a file in the list `sources` by a copy without whatever matches the patterns after its name.
function(rockbuild_cut file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  file(READ "${file}" text)
  foreach(pattern IN LISTS ARGN)
    string(REGEX REPLACE "${pattern}" "" text "${text}")
  endforeach()
  get_filename_component(name "${file}" NAME)
  set(copy "${CMAKE_BINARY_DIR}/suites/${name}")
  file(WRITE "${copy}.new" "${text}")
  file(COPY_FILE "${copy}.new" "${copy}" ONLY_IF_DIFFERENT)
  list(REMOVE_ITEM sources "${file}")
  set(sources ${sources} "${copy}" PARENT_SCOPE)
endfunction()

# Compiles one file of kernels for each processor, into the folder where rocrtst looks for them.
function(rockbuild_rocrtst_kernels source)
  get_filename_component(name "${source}" NAME_WE)
  string(REGEX REPLACE "_kernels?$" "" name "${name}")
  foreach(processor IN LISTS ROCKBUILD_PROCESSORS)
    string(REPLACE "gfx" "0x" number "${processor}")
    file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/${processor}")
    set(output "${CMAKE_BINARY_DIR}/${processor}/${name}_kernels.hsaco")
    add_custom_command(OUTPUT "${output}" DEPENDS "${source}" VERBATIM
      COMMAND clang -x cl -cl-std=CL2.0 -target amdgcn-amd-amdhsa -mcpu=${processor} -mcode-object-version=4
              -DROCRTST_GPU=${number} "--rocm-device-lib-path=${bitcode}" "${source}" -o "${output}")
    target_sources(rocrtst64 PRIVATE "${output}")
  endforeach()
endfunction()

function(rockbuild_declare_rocrtst)
  find_package(rocm_smi REQUIRED)
  find_package(Clang REQUIRED CONFIG)
  find_path(bitcode opencl.bc PATH_SUFFIXES amdgcn/bitcode REQUIRED)

  set(folder "${CMAKE_SOURCE_DIR}/rocrtst")
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/common/*.cc" "${folder}/suites/*/*.cc")
  # The two benchmarks of asynchronous copies are written for hwloc 1.
  list(FILTER sources EXCLUDE REGEX "/memory_async_copy[a-z_]*\\.cc$")
  rockbuild_cut("${folder}/suites/test_common/main.cc"
    "#include \"suites/performance/memory_async_copy[a-z_]*\\.h\"" "TEST\\([A-Za-z_, ]*Memory_Async_Copy[^}]*}")

  # The tests include the runtime's headers by their installed names.
  file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/suites/include")
  file(CREATE_LINK "${CMAKE_SOURCE_DIR}/runtime/hsa-runtime/inc" "${CMAKE_BINARY_DIR}/suites/include/hsa" SYMBOLIC)

  add_executable(rocrtst64 ${sources})
  target_include_directories(rocrtst64 PRIVATE "${folder}" "${CMAKE_BINARY_DIR}/suites/include")
  target_compile_definitions(rocrtst64 PRIVATE LITTLEENDIAN_CPU=1)
  # Some of its checks are assertions.
  target_compile_options(rocrtst64 PRIVATE -O0 -UNDEBUG -w -fms-extensions)
  target_link_libraries(rocrtst64 PRIVATE hsa-runtime64 rocm_smi64 GTest::gtest numa)
  file(GLOB kernels CONFIGURE_DEPENDS "${folder}/suites/test_common/kernels/*.cl")
  foreach(source IN LISTS kernels)
    rockbuild_rocrtst_kernels("${source}")
  endforeach()
  gtest_discover_tests(rocrtst64 DISCOVERY_TIMEOUT 120 PROPERTIES RUN_SERIAL TRUE)
endfunction()

function(rockbuild_declare_kfdtest)
  find_package(LLVM REQUIRED CONFIG)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(amdgpu REQUIRED IMPORTED_TARGET libdrm libdrm_amdgpu)

  set(folder "${CMAKE_SOURCE_DIR}/libhsakmt/tests/kfdtest")
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/src/*.cpp")
  # LLVM 22's createMCObjectStreamer no longer takes these three arguments.
  rockbuild_cut("${folder}/src/Assemble.cpp" ", MCOptions\\.MCRelaxAll,[^)]*")

  add_executable(kfdtest ${sources})
  target_include_directories(kfdtest PRIVATE "${folder}/src" "${folder}/include" ${LLVM_INCLUDE_DIRS})
  target_compile_options(kfdtest PRIVATE -O0 -UNDEBUG -w)
  target_link_libraries(kfdtest PRIVATE hsakmt LLVM PkgConfig::amdgpu GTest::gtest numa)

  # Upstream lists the cases that must not run, such as those that suspend the machine, as variables of bash.
  set(print [[. "$0"; printf %s "$BLACKLIST_ALL_ASICS"; for gpu; do printf :%s "${FILTER[$gpu]#-}"; done]])
  execute_process(COMMAND bash -c "${print}" "${folder}/scripts/kfdtest.exclude" ${ROCKBUILD_PROCESSORS}
    OUTPUT_VARIABLE filter COMMAND_ERROR_IS_FATAL ANY)
  # A case that does not apply to the GPU says so and passes.
  gtest_discover_tests(kfdtest TEST_FILTER "${filter}" NO_PRETTY_VALUES DISCOVERY_TIMEOUT 120
    PROPERTIES RUN_SERIAL TRUE SKIP_REGULAR_EXPRESSION "Skip(ping)? test|Test is skipped")
endfunction()

function(rockbuild_declare_tests)
  include(GoogleTest)
  find_package(GTest REQUIRED)
  rockbuild_declare_rocrtst()
  rockbuild_declare_kfdtest()
endfunction()

enable_testing()
cmake_language(DEFER CALL rockbuild_declare_tests)
