# The oracle as a QEMU plugin, and the link to the QEMU that ci/build-qemu keeps outside the build folder.
set(JITRIG_QEMU_SOURCE "" CACHE PATH "An unpacked QEMU 10.0 to build, in place of Debian's source package")
set(JITRIG_QEMU_TARGETS "" CACHE STRING "The targets to build it for; by default all")

# The parts that call no function of the bridge can be tested without QEMU.
set(in_qemu "/(entry|program_start|guest_process|guest_thread|file_mappings|handler_call|process_copy|walker|real_readers)\\.cpp$")
jitrig_component(plugin_parts harness/plugin EXCLUDE "${in_qemu}" LINK jitrig_relay)
file(GLOB plugin_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
list(FILTER plugin_sources INCLUDE REGEX "${in_qemu}")
add_library(jitrig_plugin MODULE ${plugin_sources})
set(plugin_name jitrig-plugin.so)
set_target_properties(jitrig_plugin PROPERTIES PREFIX "" OUTPUT_NAME jitrig-plugin UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(jitrig_plugin PRIVATE jitrig_plugin_parts)
target_link_options(jitrig_plugin PRIVATE LINKER:--as-needed LINKER:-Bsymbolic)
jitrig_set_warnings(jitrig_plugin)

# The folder's name depends on these files.
file(GLOB bridge_files "${CMAKE_CURRENT_LIST_DIR}/qemu/*" "${PROJECT_SOURCE_DIR}/targets/*/qemu_cpu.h")
set(build_qemu "${PROJECT_SOURCE_DIR}/ci/build-qemu")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${bridge_files} "${build_qemu}")
execute_process(COMMAND "${build_qemu}" --print-folder OUTPUT_VARIABLE qemu_folder
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(CREATE_LINK "${qemu_folder}" "${PROJECT_BINARY_DIR}/bundled-qemu" SYMBOLIC)
if(JITRIG_QEMU_SOURCE)
  add_custom_target(jitrig_qemu ALL VERBATIM USES_TERMINAL
                    COMMAND "${build_qemu}" --source "${JITRIG_QEMU_SOURCE}" ${JITRIG_QEMU_TARGETS})
endif()
