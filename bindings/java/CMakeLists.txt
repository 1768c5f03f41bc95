# libpteron_jni, and pteron.jar where there is a JDK. An Android app compiles `pteron/` by itself.
add_library(pteron_jni SHARED jni_values.cc pool.cc program.cc session.cc)
pteron_configure(pteron_jni)
target_link_libraries(pteron_jni PRIVATE pteron::runtime)
set_target_properties(pteron_jni PROPERTIES
  CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/java
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/java)
if(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
  target_link_options(pteron_jni PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
endif()
if(ANDROID)
  return()
endif()

find_package(Java 1.8 REQUIRED COMPONENTS Development)
# FindJNI would also ask for the libraries of a desktop.
file(REAL_PATH ${Java_JAVAC_EXECUTABLE} compiler)
cmake_path(GET compiler PARENT_PATH tools)
find_path(PTERON_JNI_HEADERS jni.h HINTS ENV JAVA_HOME ${tools}/.. PATH_SUFFIXES include REQUIRED)
find_path(PTERON_JNI_SYSTEM_HEADERS jni_md.h HINTS ${PTERON_JNI_HEADERS}
          PATH_SUFFIXES linux darwin win32 REQUIRED)
target_include_directories(pteron_jni SYSTEM PRIVATE ${PTERON_JNI_HEADERS} ${PTERON_JNI_SYSTEM_HEADERS})

include(UseJava)
set(CMAKE_JAVA_COMPILE_FLAGS -source 8 -target 8 -Xlint:all,-options)
if(PTERON_WARNINGS_AS_ERRORS)
  list(APPEND CMAKE_JAVA_COMPILE_FLAGS -Werror)
endif()
file(GLOB sources CONFIGURE_DEPENDS pteron/*.java)
add_jar(pteron_jar ${sources} OUTPUT_NAME pteron OUTPUT_DIR ${PROJECT_BINARY_DIR}/java)
