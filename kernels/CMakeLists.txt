set(simd_sources
  simd/attention_panels.cc simd/attention_rows.cc simd/bfloat16_product.cc simd/block_product.cc
  simd/block_rows.cc simd/byte_rows.cc simd/byte_windows.cc simd/cast_rows.cc simd/column_norm.cc
  simd/copy_rows.cc simd/depthwise_line.cc simd/depthwise_strip.cc simd/dot_block.cc
  simd/element_rows.cc simd/gemm_block.cc simd/half_rows.cc simd/integer_epilogue.cc
  simd/integer_gemm.cc simd/line_winograd.cc simd/recurrent_cells.cc simd/reduce_rows.cc
  simd/resample.cc simd/rotary.cc simd/rows.cc simd/small_matrix.cc simd/spectrum.cc simd/targets.cc
  simd/window_rows.cc simd/winograd_products.cc simd/winograd_tiles.cc simd/axis_filter.cc)
pteron_library(kernels
  SOURCES
    ${simd_sources}
    aten/advanced_index.cc aten/binary.cc aten/complex.cc aten/complex_steps.cc aten/copy.cc
    aten/create.cc aten/fourier.cc aten/index.cc aten/join_rows.cc aten/language.cc aten/layers.cc
    aten/normalize.cc aten/quantize.cc aten/random.cc aten/rearrange.cc aten/reduce.cc
    aten/reduce_floats.cc aten/select.cc aten/statistics.cc aten/unary.cc
    core/arguments.cc core/chunk_reader.cc core/elementwise.cc core/gemm.cc core/integer_format.cc
    core/integer_product.cc core/invocation.cc core/kernel.cc core/packing.cc
    core/product_weights.cc core/random_source.cc core/steps.cc core/strided.cc core/table.cc
    core/transpose.cc core/weight_format.cc core/window.cc
    native/attention.cc native/attention_few.cc native/attention_job.cc native/attention_many.cc
    native/block_linear.cc native/block_pool.cc native/chain.cc native/convolution.cc
    native/convolution_product.cc native/depthwise.cc native/gate.cc native/grid_sample.cc
    native/group_norm.cc native/integer_depthwise.cc native/integer_elements.cc
    native/integer_pool.cc native/integer_products.cc native/line_winograd.cc
    native/linear_attention.cc native/mask_steps.cc native/matmul.cc native/nearest.cc
    native/padded_band.cc native/pool.cc native/pooled_convolution.cc native/recurrent.cc
    native/resize.cc native/rotary.cc native/score_edits.cc native/separable.cc native/spectrum.cc
    native/unique.cc native/winograd.cc native/window_blocks.cc native/write_cache.cc
  PUBLIC pteron_base pteron_threadpool
  PRIVATE hwy::hwy)
if(PTERON_KERNELS)
  include(read_list.cmake)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PTERON_KERNELS})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/listed_kernels.h
       CONTENT "#define PTERON_LISTED_KERNELS \" ${names} \"\n")
else()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/listed_kernels.h CONTENT "")
endif()
# Register tiles need full unrolling, and the plain inner loops need the vectoriser.
if(PTERON_SANITIZED)
  set_source_files_properties(${simd_sources} PROPERTIES COMPILE_DEFINITIONS PTERON_SANITIZED)
else()
  set_source_files_properties(${simd_sources}
    aten/reduce.cc aten/reduce_floats.cc core/strided.cc core/transpose.cc core/window.cc
    native/integer_pool.cc native/linear_attention.cc native/padded_band.cc native/pool.cc
    native/window_blocks.cc
    PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3> SKIP_PRECOMPILE_HEADERS ON)
  # On x86, GCC does not interleave independent chains of instructions unless it is asked to.
  set_property(SOURCE simd/rows.cc simd/recurrent_cells.cc APPEND PROPERTY COMPILE_OPTIONS
    $<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>)
  # With its generic tuning, GCC parks pointers in vector registers. Fetching one then waits behind
  # a whole tile's multiply-adds.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set_property(SOURCE ${simd_sources} APPEND PROPERTY COMPILE_OPTIONS
      -mtune=skylake-avx512 -mprefer-vector-width=512)
  endif()
endif()
