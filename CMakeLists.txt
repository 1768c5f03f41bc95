cmake_minimum_required(VERSION 3.22)
project(pteron VERSION 0.1.0 DESCRIPTION "A toolchain for ExecuTorch model files" LANGUAGES CXX)

option(PTERON_BUILD_TESTS "Build the tests and the microbenchmarks" OFF)
option(PTERON_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(PROJECT_IS_TOP_LEVEL)
  find_program(PTERON_CCACHE ccache)
  if(PTERON_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # With relative paths, every build folder and every clone shares one cache.
    set(CMAKE_CXX_COMPILER_LAUNCHER
        ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${PTERON_CCACHE})
  endif()
endif()

include(cmake/targets.cmake)
include(third_party/dependencies.cmake)

foreach(folder base schema cord shape threadpool serializer loader kernels executor converter tools)
  add_subdirectory(${folder})
endforeach()

if(PTERON_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
