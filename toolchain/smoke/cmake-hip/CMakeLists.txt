cmake_minimum_required(VERSION 3.21)
project(smoke LANGUAGES CXX)
enable_language(HIP)
find_package(hip CONFIG REQUIRED)

add_executable(program main.cpp fill.hip)
target_link_libraries(program PRIVATE hip::host)
