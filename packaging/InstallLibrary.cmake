# The library, its CMake package and its pkg-config file. Both find the prefix from where they lie.
include(CMakePackageConfigHelpers)
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/jitrig")

install(TARGETS jitrig_emit EXPORT jitrig)
install(FILES LICENSE TYPE DOC)
foreach(folder IN LISTS emit_include_folders)
  install(DIRECTORY "${folder}/jitrig" TYPE INCLUDE)
endforeach()

write_basic_package_version_file(jitrigConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT jitrig NAMESPACE jitrig:: FILE jitrigTargets.cmake DESTINATION "${package_folder}")
install(FILES packaging/jitrigConfig.cmake "${PROJECT_BINARY_DIR}/jitrigConfigVersion.cmake"
              cmake/JitrigTesting.cmake cmake/JitrigDiscover.cmake
        DESTINATION "${package_folder}")

file(RELATIVE_PATH include_from_pkgconfig "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig"
     "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN emit_runtime_libraries " -l" runtime_flags)
configure_file(packaging/jitrig-emit.pc.in jitrig-emit.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/jitrig-emit.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
