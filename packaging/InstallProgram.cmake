# The program with its scenarios and manuals, and the Debian package.
install(TARGETS jitrig EXPORT jitrig)
install(TARGETS jitrig_plugin DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/jitrig")
install(DIRECTORY "${qemu_folder}/" DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/jitrig" OPTIONAL
        USE_SOURCE_PERMISSIONS)
install(CODE "if(NOT EXISTS [[${qemu_folder}/VERSION]])
                message(WARNING [[jitrig check needs its own QEMU: run ci/build-qemu, and install again]])
              endif()")
install(DIRECTORY scenarios DESTINATION "${CMAKE_INSTALL_DATADIR}/jitrig")
install(DIRECTORY docs examples TYPE DOC)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md NOTICE TYPE DOC)
install(DIRECTORY harness/plugin/qemu targets ci DESTINATION "${CMAKE_INSTALL_DOCDIR}/qemu-additions"
        FILES_MATCHING REGEX "/(qemu/[a-z]+\\.[ch]|qemu_cpu\\.h|build-qemu)$")
foreach(package libcli11-dev libfmt-dev nlohmann-json3-dev libtomlplusplus-dev)
  install(FILES "/usr/share/doc/${package}/copyright" RENAME "${package}" OPTIONAL
          DESTINATION "${CMAKE_INSTALL_DOCDIR}/notices")
endforeach()
install(FILES "${qemu_folder}/copyright" RENAME qemu OPTIONAL DESTINATION "${CMAKE_INSTALL_DOCDIR}/notices")

# The program writes these from its own options, so they cannot fall behind.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT jitrig.1 jitrig.bash DEPENDS jitrig VERBATIM
                     COMMAND jitrig generate manual -o jitrig.1
                     COMMAND jitrig generate completion -o jitrig.bash)
  add_custom_target(jitrig_manuals ALL DEPENDS jitrig.1 jitrig.bash)
  install(FILES "${PROJECT_BINARY_DIR}/jitrig.1" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
  install(FILES "${PROJECT_BINARY_DIR}/jitrig.bash" RENAME jitrig
          DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
endif()

if(is_top_level)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The jitrig project" CACHE STRING "The package's maintainer")
  set(CPACK_PACKAGE_DESCRIPTION
      "jitrig runs generated code for many CPUs under emulation, and checks at every\ninstruction that debuggers and unwinders find the right caller. It comes with a\nlibrary that writes and registers debug objects.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "gdb-multiarch, qemu-user | qemu-user-static")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "clang-19, lld-19")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "lldb-19")
  set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
                                                  GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
