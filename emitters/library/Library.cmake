# The emitter library, with the ABI facts that it needs. It links nothing but the C++ runtime.
file(GLOB emit_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp"
     "${PROJECT_SOURCE_DIR}/targets/abi.cpp" "${PROJECT_SOURCE_DIR}/targets/*/abi.cpp")
list(FILTER emit_sources EXCLUDE REGEX "_test\\.cpp$")
add_library(jitrig_emit STATIC ${emit_sources})
target_include_directories(jitrig_emit PRIVATE "${PROJECT_SOURCE_DIR}"
                           PUBLIC "${PROJECT_SOURCE_DIR}/targets/include"
                                  "${CMAKE_CURRENT_LIST_DIR}/include")
jitrig_set_warnings(jitrig_emit)
