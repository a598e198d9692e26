cmake_minimum_required(VERSION 3.25)
project(davit VERSION 0.1.0 LANGUAGES CXX)

option(DAVIT_TESTS "Build the unit tests and the benchmarks' helpers" OFF)
option(DAVIT_FUZZ "Build the fuzzer, which needs Clang" OFF)
set(DAVIT_SANITIZE "" CACHE STRING "What to give -fsanitize")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(src)
if(DAVIT_TESTS)
  add_subdirectory(tests/unit)
  add_subdirectory(bench)
endif()
if(DAVIT_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
