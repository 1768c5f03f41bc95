set(common_sources
  team.cc team_tuner.cc thread_${PTERON_SYSTEM}.cc thread_count.cc thread_pool.cc worker.cc)
set(platform no_placement.cc platform_posix.cc)
if(WIN32)
  set(platform platform_windows.cc)
elseif(CMAKE_SYSTEM_NAME MATCHES "Linux|Android")
  set(platform linux_cpus.cc platform_linux.cc)
elseif(APPLE)
  set(platform no_placement.cc platform_apple.cc)
elseif(EMSCRIPTEN)
  set(platform no_placement.cc platform_wasm.cc)
endif()

pteron_library(threadpool
  SOURCES ${common_sources} ${platform}
  PUBLIC pteron_base
  PRIVATE Threads::Threads)
# benchmarks/division.cc takes this object's place at the link.
set_source_files_properties(team.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# So that the fallback is tested where it is not needed.
if(PTERON_BUILD_TESTS AND NOT CMAKE_CROSSCOMPILING AND UNIX)
  pteron_library(threadpool_posix
    SOURCES ${common_sources} no_placement.cc platform_posix.cc
    PUBLIC pteron_base
    PRIVATE Threads::Threads)
endif()
