# Makes `package`, in npm's format, and `dump.html` in the build folder.
set(package ${PROJECT_BINARY_DIR}/package)
foreach(file heap.js index.d.ts index.js package.json)
  configure_file(package/${file} ${package}/${file} @ONLY)
endforeach()
configure_file(${PROJECT_SOURCE_DIR}/LICENSE ${package}/LICENSE COPYONLY)

# The package calls the C API, and only what it calls is linked.
file(READ package/index.js script)
file(READ package/heap.js helpers)
string(REGEX MATCHALL "_pteron_[a-z_]+" exports "${script} ${helpers}")
list(REMOVE_DUPLICATES exports)
list(JOIN exports "," exports)
set(module_options --no-entry -sFILESYSTEM=0 -sMODULARIZE -sDYNAMIC_EXECUTION=0
    -sEXPORTED_RUNTIME_METHODS=wasmMemory)

function(pteron_js_runtime name)
  add_executable(${name} ${PROJECT_BINARY_DIR}/generated/empty.cc)
  target_link_libraries(${name} PRIVATE pteron::runtime)
  target_link_options(${name} PRIVATE ${module_options} -sEXPORT_ES6
    -sEXPORTED_FUNCTIONS=_malloc,_free,${exports} ${ARGN})
  set_target_properties(${name} PROPERTIES SUFFIX .js RUNTIME_OUTPUT_DIRECTORY ${package})
endfunction()
# Shared memory is an error in a page that is not isolated, so there are two.
pteron_js_runtime(pteron-single)
pteron_js_runtime(pteron-threads -pthread -sPTHREAD_POOL_SIZE=Module.workers)

if(TARGET pteron_tools)
  add_executable(pteron_dump_module dump.cc)
  pteron_configure(pteron_dump_module)
  target_link_libraries(pteron_dump_module PRIVATE pteron_tools)
  target_link_options(pteron_dump_module PRIVATE ${module_options} -sSINGLE_FILE -sENVIRONMENT=web
    -sEXPORT_NAME=createModule -sEXPORTED_FUNCTIONS=_malloc,_pteron_dump_page)
  set_target_properties(pteron_dump_module PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/dump.html)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/fill_page.cmake
    "file(READ pteron_dump_module.js module)\n"
    "configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/dump.html\" \"${PROJECT_BINARY_DIR}\" @ONLY)")
  add_custom_command(TARGET pteron_dump_module POST_BUILD COMMAND ${CMAKE_COMMAND} -P fill_page.cmake)
endif()
