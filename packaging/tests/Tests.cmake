# These use jitrig as other projects do. A library built with a sanitizer would not link for them.
if(NOT JITRIG_INSTALL OR JITRIG_FUZZ OR JITRIG_SANITIZE OR CMAKE_CXX_FLAGS MATCHES "-fsanitize|--coverage")
  return()
endif()

function(jitrig_add_package_test name script)
  add_test(NAME "package: ${name}"
           COMMAND "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${script}" "${PROJECT_BINARY_DIR}" ${ARGN})
  set_tests_properties("package: ${name}" PROPERTIES LABELS package SKIP_RETURN_CODE 77)
endfunction()

jitrig_add_package_test("a moved installation serves users and other builds" installed.sh)
jitrig_add_package_test("the Debian package holds a working program" deb.sh)
jitrig_add_package_test("FetchContent gives a C project the library" fetched.sh)
foreach(triple IN ITEMS x86_64-linux-gnu aarch64-linux-gnu riscv64-linux-gnu)
  jitrig_add_package_test("the example JIT is clean on ${triple}" example.sh ${triple})
endforeach()
