# The installed layout: the program, the libraries, their CMake and pkg-config files, and the .deb.
include(CMakePackageConfigHelpers)

# An app could not link the libraries without theirs, which are not ours to install.
if(PTERON_BUILT_DEPENDENCIES)
  list(JOIN PTERON_BUILT_DEPENDENCIES ", " built)
  message(WARNING "Pteron's libraries will not be installed, since these are built with it: ${built}")
  if(TARGET pteron AND NOT BUILD_SHARED_LIBS)
    install(TARGETS pteron)
  endif()
  return()
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/pteron)
set(pkgconfig_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

# Installs pteron::<name>, and <module>.pc for it.
function(pteron_install_library name module requires)
  set_target_properties(pteron_${name}_library PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS pteron_${name}_library EXPORT pteron
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  configure_file(cmake/pteron.pc.in ${module}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${module}.pc DESTINATION ${pkgconfig_dir})
endfunction()

pteron_install_library(runtime pteron "absl_status absl_statusor libhwy")
if(PTERON_BUILD_CONVERTER)
  pteron_install_library(converter pteron-converter
    "pteron absl_cord absl_flat_hash_map absl_flat_hash_set libzip")
endif()
if(TARGET pteron)
  if(BUILD_SHARED_LIBS)
    set_target_properties(pteron PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  endif()
  install(TARGETS pteron)
endif()
install(DIRECTORY include/pteron TYPE INCLUDE)
install(FILES LICENSE README.md TYPE DOC)

install(EXPORT pteron NAMESPACE pteron:: FILE pteron-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(pteron-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/pteron-config.cmake cmake/pteron-zip.cmake
              ${PROJECT_BINARY_DIR}/pteron-config-version.cmake
        DESTINATION ${package_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Pteron developers")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libabsl-dev, libhwy-dev, libzip-dev")
  include(CPack)
endif()
