# An app that uses Pteron. scripts/test-package copies it, and two examples, out of the checkout.
cmake_minimum_required(VERSION 3.22)
project(app LANGUAGES CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(PTERON_URL)
  include(FetchContent)
  FetchContent_Declare(pteron GIT_REPOSITORY ${PTERON_URL} GIT_TAG ${PTERON_COMMIT})
  FetchContent_MakeAvailable(pteron)
else()
  find_package(pteron 0.1 REQUIRED)
  add_executable(convert convert.cc)
  target_link_libraries(convert PRIVATE pteron::converter)
endif()

add_executable(classify classify.cc)
target_link_libraries(classify PRIVATE pteron::runtime)
