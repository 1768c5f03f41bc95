pteron_library(serializer
  SOURCES encode_method.cc program_writer.cc
  PUBLIC pteron_cord pteron_schema)
