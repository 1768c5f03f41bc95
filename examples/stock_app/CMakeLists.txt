# An app of stock ExecuTorch. Only the last two lines are about Pteron.
cmake_minimum_required(VERSION 3.22)
project(stock_app LANGUAGES CXX)

find_package(executorch REQUIRED)
add_executable(app classify.cc)
target_compile_features(app PRIVATE cxx_std_17)
target_compile_definitions(app PRIVATE ${EXECUTORCH_COMPILE_DEFINITIONS})
target_include_directories(app SYSTEM PRIVATE ${EXECUTORCH_INCLUDE_DIRS})
target_link_libraries(app PRIVATE ${EXECUTORCH_LIBRARIES})

find_package(pteron REQUIRED)
target_link_libraries(app PRIVATE pteron::executorch)
