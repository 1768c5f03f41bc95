# PteronBackend for stock ExecuTorch: pteron::executorch and pteron::executorch_static.
find_package(executorch 1.5 CONFIG REQUIRED)
find_library(PTERON_STOCK_RUNTIME executorch HINTS ${EXECUTORCH_RUNTIME_LIBRARY_DIR} REQUIRED)
set(stock_libraries ${PTERON_STOCK_RUNTIME})
if(ET_USE_THREADPOOL IN_LIST EXECUTORCH_COMPILE_DEFINITIONS)
  find_library(PTERON_STOCK_POOL executorch_threadpool
    HINTS ${EXECUTORCH_RUNTIME_LIBRARY_DIR} REQUIRED)
  list(APPEND stock_libraries ${PTERON_STOCK_POOL})
endif()

# The runtime alone: the package's own list has every kernel and backend too.
add_library(pteron_stock INTERFACE IMPORTED GLOBAL)
target_include_directories(pteron_stock INTERFACE ${EXECUTORCH_INCLUDE_DIRS})
target_compile_definitions(pteron_stock INTERFACE ${EXECUTORCH_COMPILE_DEFINITIONS})
target_link_libraries(pteron_stock INTERFACE ${stock_libraries})

pteron_objects(pteron_plugin backend.cc delegate.cc output_slot.cc state_share.cc stock_pool.cc)
target_link_libraries(pteron_plugin PRIVATE pteron_stock pteron::runtime)

# No app refers to the backend, so each target tells the linker to keep it.
add_library(pteron_executorch SHARED $<TARGET_OBJECTS:pteron_plugin>)
target_link_libraries(pteron_executorch PRIVATE pteron::runtime pteron_stock)
target_link_options(pteron_executorch
  PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--gc-sections
  INTERFACE LINKER:--push-state,--no-as-needed,$<TARGET_FILE:pteron::executorch>,--pop-state)
set_target_properties(pteron_executorch PROPERTIES
  EXPORT_NAME executorch LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
add_library(pteron::executorch ALIAS pteron_executorch)

# For an app that has its own copy of ExecuTorch inside.
add_library(pteron_executorch_static STATIC $<TARGET_OBJECTS:pteron_plugin>)
target_link_libraries(pteron_executorch_static PRIVATE pteron::runtime)
target_link_options(pteron_executorch_static INTERFACE LINKER:-u,pteron_executorch_registered)
set_target_properties(pteron_executorch_static PROPERTIES
  EXPORT_NAME executorch_static ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_library(pteron::executorch_static ALIAS pteron_executorch_static)

if(PTERON_INSTALL)
  install(TARGETS pteron_executorch pteron_executorch_static EXPORT pteron)
endif()

if(PTERON_BUILD_TESTS)
  function(pteron_stock_app name source plugin)
    add_executable(${name} ${PROJECT_SOURCE_DIR}/${source})
    pteron_configure(${name})
    target_link_libraries(${name} PRIVATE ${plugin} pteron::converter pteron_stock ${CMAKE_DL_LIBS})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  endfunction()
  pteron_stock_app(pteron_module_calls tests/interop/module_calls.cc pteron::executorch_static)
  target_compile_options(pteron_module_calls PRIVATE -O0)
  pteron_stock_app(pteron_plugin_runner benchmarks/plugin_runner.cc pteron::executorch)
endif()
