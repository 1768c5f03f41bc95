include(${CMAKE_CURRENT_LIST_DIR}/cross.cmake)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
pteron_use_zig(x86_64-linux-musl)
# Zig turns off what the baseline CPU lacks, and Highway does not turn this one back on.
string(APPEND CMAKE_CXX_FLAGS_INIT " -mevex512")
# Its programs are static, and run as they are.
set(CMAKE_CROSSCOMPILING_EMULATOR env)
