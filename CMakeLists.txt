cmake_minimum_required(VERSION 3.22)
project(pteron VERSION 0.2.0 DESCRIPTION "A toolchain for ExecuTorch model files" LANGUAGES CXX)

option(PTERON_BUILD_CONVERTER "Build pteron::converter" ON)
option(PTERON_BUILD_PROGRAM "Build the pteron program, which needs the converter"
       ${PROJECT_IS_TOP_LEVEL})
option(PTERON_BUILD_PLUGIN "Build pteron::executorch, which needs stock ExecuTorch" OFF)
option(PTERON_BUILD_TESTS "Build the tests, the examples and the microbenchmarks" OFF)
option(PTERON_BUILD_PYTHON "Build the Python module, which needs the program" OFF)
option(PTERON_BUILD_JAVA "Build the JNI library and pteron.jar" OFF)
set(PTERON_KERNELS "" CACHE FILEPATH "A list from 'pteron kernels': the runtime gets only these")
option(PTERON_INSTALL "Generate the rules to install and to package" ${PROJECT_IS_TOP_LEVEL})
option(PTERON_JOIN_SOURCES "Compile each folder as one source, for a faster first build" ON)
option(PTERON_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

# The converter folds constants with any of the kernels.
if(PTERON_KERNELS)
  set(PTERON_BUILD_CONVERTER OFF)
  # For the dependencies too, so that the linker can drop what is not used of them.
  add_compile_options(-ffunction-sections -fdata-sections)
endif()

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  find_program(PTERON_CCACHE ccache)
  if(PTERON_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # With relative paths, every build folder and every clone shares one cache. Without the
    # sloppiness, ccache passes over whatever uses a precompiled header. The last two settings spare
    # it preprocessing each source, and reading that header again for each.
    set(with_variables ${CMAKE_COMMAND} -E env)
    if(CMAKE_HOST_UNIX)
      set(with_variables env)  # CMake takes as long to start as ccache does to find an object
    endif()
    set(CMAKE_CXX_COMPILER_LAUNCHER
        ${with_variables} CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
        CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
        CCACHE_DEPEND=1 CCACHE_INODECACHE=1 ${PTERON_CCACHE})
  endif()
endif()

if(PTERON_BUILD_TESTS)
  enable_language(C)
  enable_testing()
endif()

include(GNUInstallDirs)
include(cmake/platform.cmake)
include(third_party/dependencies.cmake)
include(cmake/join.cmake)
include(cmake/targets.cmake)

set(runtime_folders base schema shape threadpool loader kernels plan executor)
foreach(folder ${runtime_folders})
  add_subdirectory(${folder})
endforeach()
pteron_public_library(runtime ${runtime_folders})
target_link_libraries(pteron_runtime_library
  PUBLIC absl::status absl::statusor absl::function_ref
  PRIVATE hwy::hwy Threads::Threads)
# Only the linker can drop what no listed kernel calls.
if(PTERON_KERNELS)
  target_link_options(pteron_runtime_library PUBLIC
    $<IF:$<BOOL:${APPLE}>,LINKER:-dead_strip,LINKER:--gc-sections>)
  if(PROJECT_IS_TOP_LEVEL)
    add_executable(pteron_small_app EXCLUDE_FROM_ALL examples/classify.cc)
    target_link_libraries(pteron_small_app PRIVATE pteron::runtime)
  endif()
endif()

if(PTERON_BUILD_CONVERTER)
  set(converter_folders cord serializer converter)
  foreach(folder ${converter_folders})
    add_subdirectory(${folder})
  endforeach()
  pteron_public_library(converter ${converter_folders})
  target_link_libraries(pteron_converter_library
    PUBLIC pteron::runtime absl::cord absl::flat_hash_map absl::flat_hash_set
    PRIVATE pteron_zip::zip)
  if(PTERON_BUILD_PROGRAM)
    add_subdirectory(tools)
  endif()
endif()

if(PTERON_BUILD_PLUGIN)
  add_subdirectory(plugin)
endif()

if(PTERON_BUILD_PYTHON)
  add_subdirectory(bindings/python)
endif()

if(EMSCRIPTEN AND PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bindings/js)
endif()

if(PTERON_BUILD_JAVA)
  add_subdirectory(bindings/java)
endif()

if(PTERON_INSTALL)
  include(cmake/install.cmake)
endif()

if(PTERON_BUILD_TESTS)
  add_link_options(${PTERON_PROGRAM_LINK_OPTIONS})
  add_subdirectory(tests)
  add_subdirectory(examples)
  if(NOT CMAKE_CROSSCOMPILING AND NOT PTERON_SANITIZED)
    add_subdirectory(benchmarks)
  endif()
endif()
