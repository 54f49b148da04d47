cmake_minimum_required(VERSION 3.20)
project(broken NONE)
add_custom_target(fails ALL COMMAND "${CMAKE_COMMAND}" -E echo "it broke here" COMMAND false)
