pteron_library(serializer
  SOURCES data_writer.cc encode_method.cc program_writer.cc segments.cc xnnpack_writer.cc
  PUBLIC pteron_cord pteron_schema)
