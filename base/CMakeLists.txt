set(os_sources os/files_posix.cc os/memory_posix.cc)
if(WIN32)
  set(os_sources os/files_windows.cc os/memory_windows.cc os/win32.cc)
elseif(EMSCRIPTEN)
  set(os_sources os/files_posix.cc os/memory_wasm.cc)
endif()

pteron_library(base
  SOURCES cast.cc dtype.cc hash.cc mapped_file.cc number_text.cc pages.cc shape_limits.cc
          status.cc tensor.cc text.cc version.cc ${os_sources}
  PUBLIC absl::status absl::statusor absl::function_ref
  PRIVATE pteron_xxhash::headers)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS PTERON_VERSION="${PROJECT_VERSION}")
set_source_files_properties(cast.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
