# The module pteron._native. It holds the program too, so that a wheel has the code only once.
find_package(Python 3.10 REQUIRED
  COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})

# Sets `variable` to what the function `call` of a Python package returns.
function(pteron_ask_python variable package call)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import ${package}; print(${package}.${call}())"
    OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()
pteron_ask_python(nanobind_DIR nanobind cmake_dir)
pteron_ask_python(numpy_headers numpy get_include)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(pteron_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN pteron
  arrays.cc conversion.cc gil.cc inspection.cc module.cc program.cc session.cc state.cc strings.cc)
pteron_configure(pteron_python)
pteron_join_sources(pteron_python)
target_include_directories(pteron_python SYSTEM PRIVATE ${numpy_headers})
target_link_libraries(pteron_python PRIVATE pteron_cli pteron_tools pteron_flatbuffers::headers)
if(NOT APPLE)
  target_link_options(pteron_python PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
set_target_properties(pteron_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/package/pteron)

if(SKBUILD)
  install(TARGETS pteron_python LIBRARY DESTINATION pteron COMPONENT python)
else()
  # With `package` on its path, Python finds the module beside its sources.
  file(GLOB sources CONFIGURE_DEPENDS pteron/*.py*)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/package/pteron)
  foreach(source ${sources})
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${PROJECT_BINARY_DIR}/package/pteron/${name} SYMBOLIC)
  endforeach()
endif()
