pteron_library(executor
  SOURCES check_plan.cc control_flow.cc interpreter.cc memory_plan.cc method_plan.cc
          native_decoder.cc plan.cc program.cc schedule.cc session.cc
  PUBLIC pteron_kernels pteron_loader pteron_shape pteron_threadpool)
add_library(pteron::runtime ALIAS pteron_executor)
