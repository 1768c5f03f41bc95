# Sets `names` to those in the file PTERON_KERNELS, with spaces between them.
# A character outside ASCII arrives as a semicolon.
file(STRINGS ${PTERON_KERNELS} text NEWLINE_CONSUME)
string(REGEX REPLACE "#[^\n]*" "" text "${text}")
if(text MATCHES "[^\n]*[^A-Za-z0-9_:. \t\n][^\n]*")
  message(FATAL_ERROR "${PTERON_KERNELS}: this line is not the name of a kernel: ${CMAKE_MATCH_0}")
endif()
string(REGEX MATCHALL "[^ \t\n]+" names "${text}")
if(NOT names)
  message(FATAL_ERROR "${PTERON_KERNELS} names no kernel; 'pteron kernels' writes such a list")
endif()
list(JOIN names " " names)
