# The page of `dump --html` is one string. It names its parts as @graph_css@ and so on.
foreach(part graph.css graph_layout.js graph_nodes.js graph_view.js page.html)
  string(MAKE_C_IDENTIFIER ${part} variable)
  file(READ inspect/${part} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inspect/${part})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/tools/page.h
  CONTENT "inline constexpr const char* kPage = R\"page(@page@)page\";\n" @ONLY)

pteron_library(tools
  SOURCES json_writer.cc table.cc tensor_summary.cc
          inspect/dataflow.cc inspect/dataflow_delegates.cc inspect/profile.cc
          inspect/diff.cc inspect/dump_html.cc inspect/dump_json.cc inspect/dump_text.cc
          inspect/extract.cc inspect/listing.cc inspect/listing_delegates.cc inspect/overview.cc
          inspect/stock_rules.cc inspect/stored_tensors.cc inspect/subject.cc inspect/targets.cc
          inspect/used_kernels.cc inspect/verify.cc
  PUBLIC pteron::converter
  PRIVATE nlohmann_json::nlohmann_json)

pteron_library(cli
  SOURCES cli/bench_command.cc cli/command_line.cc cli/convert_command.cc cli/flag_values.cc
          cli/inputs.cc cli/inspect_commands.cc cli/repack_command.cc cli/run_command.cc
          cli/convert_report.cc cli/inspect_reports.cc cli/program.cc cli/terminal.cc
          cli/array_files.cc cli/completion.cc cli/expectations.cc cli/made_up_inputs.cc cli/trace.cc
          cli/process_${PTERON_SYSTEM}.cc
  PRIVATE pteron_tools CLI11::CLI11 nlohmann_json::nlohmann_json)
add_executable(pteron cli/main.cc)
pteron_configure(pteron)
target_link_libraries(pteron PRIVATE pteron_cli pteron_tools)
target_link_options(pteron PRIVATE ${PTERON_PROGRAM_LINK_OPTIONS})
set_target_properties(pteron PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Parsing flags takes no time to run, and a long time to optimise.
set_source_files_properties(cli/command_line.cc cli/flag_values.cc PROPERTIES
  COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

if(PTERON_BUILD_TESTS AND NOT CMAKE_CROSSCOMPILING)
  add_executable(pteron_operator_table operator_table.cc)
  pteron_configure(pteron_operator_table)
  target_link_libraries(pteron_operator_table PRIVATE pteron::converter)
  set_target_properties(pteron_operator_table PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
