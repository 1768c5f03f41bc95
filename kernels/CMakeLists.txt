set(simd_sources simd/dot_block.cc simd/gemm_block.cc simd/rows.cc simd/targets.cc
                 simd/window_rows.cc simd/winograd_products.cc simd/winograd_tiles.cc)
pteron_library(kernels
  SOURCES advanced_index.cc create.cc layers.cc quantize.cc rearrange.cc statistics.cc steps.cc
          attention.cc binary.cc convolution.cc copy.cc depthwise.cc elementwise.cc gemm.cc
          grid_sample.cc index.cc kernel.cc matmul.cc normalize.cc packing.cc pool.cc
          recurrent.cc reduce.cc resize.cc select.cc separable.cc strided.cc table.cc transpose.cc
          unary.cc window.cc winograd.cc ${simd_sources}
  PUBLIC pteron_base pteron_threadpool
  PRIVATE hwy::hwy)
# Register tiles need full unrolling, and the plain inner loops need the vectoriser.
if(PTERON_SANITIZED)
  set_source_files_properties(${simd_sources} PROPERTIES COMPILE_DEFINITIONS PTERON_SANITIZED)
else()
  set_source_files_properties(${simd_sources} reduce.cc resize.cc strided.cc transpose.cc window.cc
    PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
endif()
