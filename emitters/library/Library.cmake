# The emitter library, with the ABI facts that it needs. It links nothing but the C++ runtime.
file(GLOB emit_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp"
     "${PROJECT_SOURCE_DIR}/targets/abi.cpp" "${PROJECT_SOURCE_DIR}/targets/*/abi.cpp")
list(FILTER emit_sources EXCLUDE REGEX "_test\\.cpp$")
set(emit_include_folders "${PROJECT_SOURCE_DIR}/targets/include" "${CMAKE_CURRENT_LIST_DIR}/include")

add_library(jitrig_emit STATIC ${emit_sources})
add_library(jitrig::emit ALIAS jitrig_emit)
set_source_files_properties("${CMAKE_CURRENT_LIST_DIR}/jit_interface.cpp" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(jitrig_emit PROPERTIES EXPORT_NAME emit OUTPUT_NAME jitrig-emit
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                      UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(jitrig_emit PRIVATE "${PROJECT_SOURCE_DIR}"
                           PUBLIC "$<BUILD_INTERFACE:${emit_include_folders}>"
                                  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
# Only for users that have enabled C++: CMake refuses a feature of a language that it has not.
target_compile_features(jitrig_emit INTERFACE "$<$<NOT:$<STREQUAL:$<CXX_COMPILER_ID>,>>:cxx_std_20>")
jitrig_set_warnings(jitrig_emit)

# What a C program must add to its link.
set(emit_runtime_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER emit_runtime_libraries INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
if(CMAKE_VERSION VERSION_LESS 3.18)
  target_link_libraries(jitrig_emit INTERFACE ${emit_runtime_libraries})
else()
  target_link_libraries(jitrig_emit INTERFACE "$<$<LINK_LANGUAGE:C>:${emit_runtime_libraries}>")
endif()

# On 32-bit ARM, GCC otherwise remarks at length on how GCC 7 passed arguments.
target_compile_options(jitrig_emit PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-psabi>")
