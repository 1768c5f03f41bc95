# Without Apple's SDK. On a Mac, use the preset xcode.
include(${CMAKE_CURRENT_LIST_DIR}/cross.cmake)
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
pteron_use_zig(aarch64-macos.13.3)
set(CMAKE_INSTALL_NAME_TOOL true)
string(APPEND CMAKE_CXX_FLAGS_INIT " -isystem ${CMAKE_CURRENT_LIST_DIR}/without-sdk")
set(CoreFoundation "" CACHE FILEPATH "Abseil links no framework")
