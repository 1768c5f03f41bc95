pteron_library(executor
  SOURCES check_plan.cc control_flow.cc interpreter.cc memory_plan.cc native_decoder.cc
          native_method.cc plan.cc program.cc runner.cc schedule.cc session.cc
          c_api/errors.cc c_api/pools.cc c_api/programs.cc c_api/sessions.cc
          stock/calls.cc stock/instruction_runner.cc stock/prim_ops.cc stock/stock_method.cc
          stock/value_table.cc stateful_runner.cc
          xnnpack/decoder.cc xnnpack/delegate.cc xnnpack/nodes.cc xnnpack/plan_builder.cc
          xnnpack/prepare_weights.cc
  PUBLIC pteron_kernels pteron_loader pteron_shape pteron_threadpool)
