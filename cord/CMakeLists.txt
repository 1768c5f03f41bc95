pteron_library(cord
  SOURCES atomic_file.cc os/interrupts_posix.cc os/replacement_posix.cc rope.cc rope_set.cc spill.cc write_folder.cc
  PUBLIC pteron_base absl::cord)
