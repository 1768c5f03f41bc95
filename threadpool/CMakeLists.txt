set(common_sources linux_cpus.cc team.cc thread_count.cc thread_pool.cc worker.cc)
set(platform posix)
if(CMAKE_SYSTEM_NAME MATCHES "Linux|Android")
  set(platform linux)
endif()

pteron_library(threadpool
  SOURCES ${common_sources} platform_${platform}.cc
  PUBLIC pteron_base
  PRIVATE Threads::Threads)

# So that the fallback is tested where it is not needed.
if(PTERON_BUILD_TESTS)
  pteron_library(threadpool_posix
    SOURCES ${common_sources} platform_posix.cc
    PUBLIC pteron_base
    PRIVATE Threads::Threads)
endif()
