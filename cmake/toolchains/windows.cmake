include(${CMAKE_CURRENT_LIST_DIR}/cross.cmake)
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
pteron_use_gcc(x86_64-w64-mingw32 -posix)
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
# Wine reads the host's file names in the host's locale.
set(CMAKE_CROSSCOMPILING_EMULATOR env LC_ALL=C.UTF-8 wine)
