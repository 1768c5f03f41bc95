# What differs between the systems. Sources for one of them end in _posix, _windows and so on.
set(PTERON_SYSTEM posix)
if(WIN32)
  set(PTERON_SYSTEM windows)
  add_compile_definitions(_WIN32_WINNT=0x0A00 NOMINMAX)
elseif(UNIX AND CMAKE_SIZEOF_VOID_P EQUAL 4)
  add_compile_definitions(_FILE_OFFSET_BITS=64)
endif()

if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC does not align the stack for AVX on Windows, yet spills as if it did.
  add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
  # It also trusts an inline function to spare the registers that its own copy spares, though the
  # linker may take a copy that was compiled otherwise, such as an app's.
  add_compile_options(-fno-ipa-ra)
endif()

# Whether objects may end up in a shared library, which in WebAssembly would only cost speed.
set(PTERON_RELOCATABLE ON)
if(EMSCRIPTEN)
  set(PTERON_RELOCATABLE OFF)
endif()

# The converter's limits on nesting are set for Linux's 8 MiB of stack.
set(PTERON_PROGRAM_LINK_OPTIONS)
if(MINGW)
  set(PTERON_PROGRAM_LINK_OPTIONS LINKER:--stack,8388608)
elseif(EMSCRIPTEN)
  # The same objects link with threads or without.
  add_compile_options(-pthread -fwasm-exceptions -msimd128)
  # From -O2 on, the link runs Binaryen, of which conda-forge pairs Emscripten with too old a one.
  add_link_options(-O1 -fwasm-exceptions -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB
                   -sSTACK_SIZE=8MB -Wno-pthreads-mem-growth)
  # Programs are for Node. Their main thread is a worker, which may wait for others.
  set(PTERON_PROGRAM_LINK_OPTIONS -pthread -sPROXY_TO_PTHREAD -sEXIT_RUNTIME -sNODERAWFS)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^armv7" AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-psabi)  # notes on a change in GCC 7
endif()
