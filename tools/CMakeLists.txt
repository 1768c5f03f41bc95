pteron_library(tools
  SOURCES json_writer.cc npy.cc table.cc tensor_summary.cc
  PUBLIC pteron_converter
  PRIVATE nlohmann_json::nlohmann_json)

add_executable(pteron
  cli/bench_command.cc cli/command_line.cc cli/convert_command.cc cli/flag_values.cc cli/inputs.cc
  cli/main.cc cli/run_command.cc cli/terminal.cc)
pteron_configure(pteron)
target_link_libraries(pteron PRIVATE pteron_tools CLI11::CLI11)
set_target_properties(pteron PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Parsing flags takes no time to run, and a long time to optimise.
set_source_files_properties(cli/command_line.cc PROPERTIES COMPILE_OPTIONS -O0)
