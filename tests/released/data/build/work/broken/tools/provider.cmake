# Read before a component's first project(). Keeps out what its recipe does not declare.

# A package of another component is never found, so that a ROCm installed on the host cannot stand in for it.
set(_rockbuild_undeclared "$ENV{ROCKBUILD_UNDECLARED_PACKAGES}")
foreach(_rockbuild_package IN LISTS _rockbuild_undeclared)
  set("CMAKE_DISABLE_FIND_PACKAGE_${_rockbuild_package}" ON)
endforeach()

# Stops FetchContent before it reaches for the network. Content that is local, or may be found installed, goes on.
cmake_policy(PUSH)
cmake_policy(SET CMP0057 NEW)
function(rockbuild_provide method name)
  cmake_parse_arguments(PARSE_ARGV 2 content "" "URL;GIT_REPOSITORY;SVN_REPOSITORY;HG_REPOSITORY" "")
  set(origin "${content_URL}${content_GIT_REPOSITORY}${content_SVN_REPOSITORY}${content_HG_REPOSITORY}")
  if(origin MATCHES "^[^/]+:" AND NOT origin MATCHES "^file:" AND NOT "FIND_PACKAGE_ARGS" IN_LIST ARGN)
    message(FATAL_ERROR "rockbuild: no downloads during a build, and FetchContent wants ${name} from ${origin}")
  endif()
endfunction()
cmake_policy(POP)
cmake_language(SET_DEPENDENCY_PROVIDER rockbuild_provide SUPPORTED_METHODS FETCHCONTENT_MAKEAVAILABLE_SERIAL)
