pteron_library(executor
  SOURCES
    control_flow.cc interpreter.cc interpreter_state.cc native_method.cc program.cc runner.cc
    saved_state.cc session.cc stale_steps.cc state.cc state_store.cc
    c_api/errors.cc c_api/pools.cc c_api/programs.cc c_api/sessions.cc c_api/states.cc
    stock/calls.cc stock/instruction_runner.cc stock/prim_ops.cc stock/stock_method.cc
    stock/value_table.cc
    xnnpack/delegate.cc xnnpack/fuse_separable.cc xnnpack/pack_integers.cc xnnpack/prepare_weights.cc
  PUBLIC pteron_plan pteron_threadpool)
