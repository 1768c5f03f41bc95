set(os_sources interrupts paths replacement writing)
list(TRANSFORM os_sources REPLACE ".+" "os/\\0_${PTERON_SYSTEM}.cc")

pteron_library(cord
  SOURCES atomic_file.cc rope.cc rope_set.cc spill.cc write_folder.cc ${os_sources}
  PUBLIC pteron_base absl::cord)
