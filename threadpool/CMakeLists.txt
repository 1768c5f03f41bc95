pteron_library(threadpool
  SOURCES thread_pool.cc
  PUBLIC pteron_base
  PRIVATE Threads::Threads)
