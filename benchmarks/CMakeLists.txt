function(pteron_benchmark name source)
  add_executable(${name} ${source})
  pteron_configure(${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

pteron_benchmark(pteron_peak peak.cc hwy::hwy)
pteron_benchmark(pteron_runner runner.cc pteron_tools)
# It takes the place of one object of the static library.
if(NOT BUILD_SHARED_LIBS)
  pteron_benchmark(pteron_division division.cc pteron_tools)
endif()
pteron_benchmark(pteron_language_runner language_runner.cc pteron_tools)

if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(pteron_hide_avx512 MODULE hide_avx512.cc)
  pteron_configure(pteron_hide_avx512)
  set_target_properties(pteron_hide_avx512 PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  add_dependencies(pteron_runner pteron_hide_avx512)
endif()

find_package(OpenMP QUIET COMPONENTS CXX)
if(benchmark_FOUND AND PTERON_PTHREADPOOL AND OpenMP_CXX_FOUND)
  pteron_benchmark(pteron_microbenchmarks micro.cc
    pteron::runtime benchmark::benchmark_main ${PTERON_PTHREADPOOL} OpenMP::OpenMP_CXX)
endif()
