file(GLOB benchmark_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
add_executable(jitrig_benchmark ${benchmark_sources})
target_link_libraries(jitrig_benchmark PRIVATE jitrig_scenario jitrig_engine jitrig_relay)
target_compile_definitions(jitrig_benchmark PRIVATE JITRIG_PROGRAM="$<TARGET_FILE:jitrig>"
                                                    JITRIG_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
jitrig_set_warnings(jitrig_benchmark)
add_dependencies(jitrig_benchmark jitrig)
