set(generated_dir ${PROJECT_BINARY_DIR}/generated/schema)
set(generated_headers)
foreach(name bundle native_plan program tensor_data xnnpack)
  add_custom_command(
    OUTPUT ${generated_dir}/${name}_generated.h
    COMMAND ${PTERON_FLATC} --cpp --scoped-enums --reflect-types -o ${generated_dir}
            ${CMAKE_CURRENT_SOURCE_DIR}/${name}.fbs
    DEPENDS ${name}.fbs ${PTERON_FLATC_TARGET}
    COMMENT "Generating ${name}_generated.h")
  list(APPEND generated_headers ${generated_dir}/${name}_generated.h)
endforeach()

pteron_library(schema
  SOURCES data_header.cc file_format.cc flatbuffer_reading.cc header.cc method.cc native_header.cc
          notes.cc runtime_block.cc stock_operators.cc tensor_type.cc xnnpack_graph.cc
          ${generated_headers}
  PUBLIC pteron_base pteron_flatbuffers::headers)
