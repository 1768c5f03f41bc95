# For each toolchain here: no library or header of the host's is found.
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

# Debian's GCC for a target.
macro(pteron_use_gcc triple)
  set(CMAKE_C_COMPILER ${triple}-gcc${ARGN})
  set(CMAKE_CXX_COMPILER ${triple}-g++${ARGN})
  set(CMAKE_FIND_ROOT_PATH /usr/${triple})
endmacro()

# The Clang in Zig, which brings the C and C++ libraries of many targets.
macro(pteron_use_zig triple)
  find_program(PTERON_ZIG zig REQUIRED)
  set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PTERON_ZIG)
  set(CMAKE_C_COMPILER ${PTERON_ZIG} cc -target ${triple})
  set(CMAKE_CXX_COMPILER ${PTERON_ZIG} c++ -target ${triple})
  foreach(language C CXX)
    set(CMAKE_${language}_FLAGS_INIT -g0)
    set(CMAKE_${language}_CREATE_STATIC_LIBRARY
        "<CMAKE_COMMAND> -E rm -f <TARGET>" "${PTERON_ZIG} ar qcs <TARGET> <OBJECTS>")
  endforeach()
  set(CMAKE_FIND_ROOT_PATH ${CMAKE_CURRENT_LIST_DIR}/${triple})
endmacro()
