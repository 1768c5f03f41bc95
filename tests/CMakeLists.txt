add_library(pteron_test_support OBJECT support.cc)
pteron_configure(pteron_test_support)
# The tests spend their time in the library, and would spend minutes in the optimiser.
target_compile_options(pteron_test_support PUBLIC -O0)
target_precompile_headers(pteron_test_support PRIVATE
  ${pteron_common_headers} <filesystem> <random> <gmock/gmock.h>)
target_link_libraries(pteron_test_support PUBLIC GTest::gmock GTest::gmock_main pteron_base)
set_source_files_properties(support.cc PROPERTIES
  COMPILE_DEFINITIONS PTERON_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

function(pteron_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  pteron_configure(${name})
  pteron_join_sources(${name})
  target_precompile_headers(${name} REUSE_FROM pteron_test_support)
  target_link_libraries(${name} PRIVATE pteron_test_support ${ARG_LIBRARIES})
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

pteron_library(fuzz_targets SOURCES fuzz/kernel_target.cc fuzz/targets.cc PUBLIC pteron_tools)
if(PTERON_SANITIZED AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_executable(pteron_fuzzer fuzz/fuzzer.cc)
  pteron_configure(pteron_fuzzer)
  target_link_libraries(pteron_fuzzer PRIVATE pteron_fuzz_targets pteron_tools -fsanitize=fuzzer)
endif()

add_library(pteron_c_api_pins OBJECT c_api_pins.c)
target_include_directories(pteron_c_api_pins PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(pteron_c_api_pins PRIVATE -Werror)

pteron_test(pteron_tests
  SOURCES
    compatibility_test.cc
    converter/builder_test.cc converter/encoded_constant_test.cc converter/graph_text_test.cc
    converter/glob_test.cc converter/graphs.cc converter/passes_test.cc
    converter/quantize_test.cc converter/settle_order_test.cc
    converter/passes/absorb_into_attention_test.cc converter/passes/convolutions_test.cc
    converter/passes/fuse_activations_test.cc converter/passes/fuse_attention_test.cc
    converter/passes/fuse_chains_test.cc
    converter/passes/fuse_epilogues_test.cc converter/passes/fuse_gates_test.cc
    converter/passes/fuse_layer_norms_test.cc converter/passes/fuse_rotary_test.cc
    converter/passes/hoist_slices_test.cc converter/passes/permutations_test.cc
    converter/passes/small_passes_test.cc converter/passes/store_caches_test.cc
    converter/passes/use_block_products_test.cc converter/passes/use_integers_test.cc
    cord/cord_test.cc cord/paths_test.cc
    executor/c_api_test.cc executor/planned_graph.cc executor/program_test.cc
    executor/session_test.cc executor/state_test.cc executor/steady_steps_test.cc
    fuzz/replay_test.cc
    kernels/attention_test.cc kernels/block_linear_test.cc kernels/convolution_test.cc
    kernels/definitions_test.cc kernels/feed_forward_test.cc kernels/half_rows_test.cc
    kernels/integer_elements_test.cc kernels/integer_products_test.cc
    kernels/integer_windows_test.cc kernels/products_test.cc kernels/random_weights.cc
    kernels/run_kernel.cc kernels/separable_test.cc kernels/simd_test.cc
    kernels/small_weights_test.cc kernels/tasks_test.cc kernels/transpose_test.cc
    kernels/elements_test.cc kernels/reduce_test.cc kernels/weight_format_test.cc
    kernels/group_norm_test.cc kernels/pool_test.cc kernels/pooled_convolution_test.cc
    loader/damage_test.cc
    plan/memory_plan_test.cc
    shape/expr_test.cc
  LIBRARIES pteron_c_api_pins pteron_fuzz_targets pteron_tools)
pteron_test(pteron_thread_tests
  SOURCES executor/concurrency_test.cc threadpool/pool_test.cc threadpool/team_tuner_test.cc
  LIBRARIES pteron::runtime)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_sources(pteron_thread_tests PRIVATE threadpool/linux_test.cc)
endif()
if(TARGET pteron_threadpool_posix)
  pteron_test(pteron_posix_tests
    SOURCES threadpool/pool_test.cc
    LIBRARIES pteron_threadpool_posix pteron_base Threads::Threads)
endif()
# It stands in front of glibc's allocator, as the sanitizers do.
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ features.h PTERON_HAS_GLIBC)
if(PTERON_HAS_GLIBC AND NOT PTERON_SANITIZED)
  pteron_test(pteron_allocation_tests SOURCES executor/allocation_test.cc
    LIBRARIES pteron::converter ${CMAKE_DL_LIBS})
endif()

if(CMAKE_CROSSCOMPILING)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/run-pteron
       CONTENT "#!/bin/sh\nexec '${emulator}' '$<TARGET_FILE:pteron>' \"$@\"\n"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  return()
endif()
add_executable(pteron_run_calls interop/run_calls.cc)
add_executable(pteron_fork_server interop/fork_server.cc)
target_link_libraries(pteron_fork_server PRIVATE pteron_cli)
# So that each fork does not look its symbols up again.
target_link_options(pteron_fork_server PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z,now>)
foreach(helper pteron_run_calls pteron_fork_server)
  pteron_configure(${helper})
  target_link_libraries(${helper} PRIVATE pteron_tools)
  set_target_properties(${helper} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endforeach()
