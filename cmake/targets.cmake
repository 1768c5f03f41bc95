# Gives one of our targets the project's language level, warnings and include paths.
function(pteron_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${target} SYSTEM PRIVATE
    ${PROJECT_BINARY_DIR}/generated ${PTERON_SOURCE_HEADERS})
  # Contraction is off so that a result never depends on which loop the compiler chose to fuse.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
    -ffunction-sections -fdata-sections
    # GCC 12 reports these falsely inside the standard library's strings and vectors.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
    # The cold part of a function would need unwind tables of its own.
    $<$<CXX_COMPILER_ID:GNU>:-fno-reorder-blocks-and-partition>
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>"
    $<$<CONFIG:Release>:$<$<NOT:$<BOOL:${PTERON_SANITIZED}>>:-O2>>
    $<$<BOOL:${PTERON_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set(PTERON_SANITIZED ON)
endif()

function(pteron_objects target)
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  pteron_configure(${target})
  # Apps often link the static library into a shared one of their own.
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ${PTERON_RELOCATABLE} VISIBILITY_INLINES_HIDDEN ON)
  if(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
    target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  endif()
endfunction()

# Parsing these would take almost half of a build. None is ours, so no edit makes them stale.
# A source with an optimisation level of its own must skip them.
set(pteron_common_headers
  <algorithm> <array> <cmath> <cstring> <deque> <functional> <map> <memory> <optional> <set> <span>
  <string> <variant> <vector> <absl/functional/function_ref.h> <absl/status/statusor.h>)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/empty.cc CONTENT "")
pteron_objects(pteron_headers ${PROJECT_BINARY_DIR}/generated/empty.cc)
target_link_libraries(pteron_headers PRIVATE absl::statusor)
target_precompile_headers(pteron_headers PRIVATE ${pteron_common_headers})

# pteron_library(<folder> SOURCES ... [PUBLIC ...] [PRIVATE ...]) defines the objects pteron_<folder>.
# PRECOMPILE names headers of ours that most of its sources include.
function(pteron_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PUBLIC;PRIVATE;PRECOMPILE" ${ARGN})
  pteron_objects(pteron_${name} ${ARG_SOURCES})
  pteron_join_sources(pteron_${name})
  if(ARG_PRECOMPILE)
    # Clang's result holds full paths, so only GCC's may look the same to ccache in another clone.
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
      list(TRANSFORM ARG_PRECOMPILE REPLACE ".+" "<\\0>")
    else()
      list(TRANSFORM ARG_PRECOMPILE PREPEND ${PROJECT_SOURCE_DIR}/)
    endif()
    target_precompile_headers(pteron_${name} PRIVATE ${pteron_common_headers} ${ARG_PRECOMPILE})
  else()
    target_precompile_headers(pteron_${name} REUSE_FROM pteron_headers)
  endif()
  target_link_libraries(pteron_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

# Joins the objects of some folders into pteron::<name>. A parent project builds it only if used.
function(pteron_public_library name)
  set(target pteron_${name}_library)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_OBJECTS:pteron_\\0>" OUTPUT_VARIABLE objects)
  add_library(${target} ${objects})
  add_library(pteron::${name} ALIAS ${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME pteron_${name} EXPORT_NAME ${name} LINKER_LANGUAGE CXX
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    EXCLUDE_FROM_ALL $<NOT:$<BOOL:${PTERON_INSTALL}>>)
endfunction()
