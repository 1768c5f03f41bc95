pteron_library(loader
  SOURCES decode_method.cc program_file.cc validate_method.cc
  PUBLIC pteron_schema)
