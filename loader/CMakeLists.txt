pteron_library(loader
  SOURCES decode_method.cc external_data.cc metadata.cc program_file.cc tensor_file.cc
          unknown_fields.cc validate_method.cc xnnpack_blob.cc
  PUBLIC pteron_schema)
