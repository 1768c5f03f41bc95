pteron_library(serializer
  SOURCES data_writer.cc encode_method.cc program_writer.cc segments.cc
  PUBLIC pteron_cord pteron_schema)
