cmake_minimum_required(VERSION 3.16...3.25)
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}" is_top_level)
if(is_top_level)
  # -O3 takes much longer to compile, and runs no faster.
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "")
endif()
project(jitrig VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "Cross-architecture test harness for JIT debug information")

include(CMakeDependentOption)
option(JITRIG_BUILD_PROGRAM "Build jitrig itself, and not only the emitter library" ${is_top_level})
cmake_dependent_option(JITRIG_BUILD_TESTS "Build the tests" ${is_top_level} JITRIG_BUILD_PROGRAM OFF)
option(JITRIG_INSTALL "Install and package what is built" ${is_top_level})
option(JITRIG_WERROR "Treat warnings as errors" OFF)
option(JITRIG_BENCHMARKS "Build the benchmarks" OFF)
option(JITRIG_SANITIZE "Build under ASan and UBSan (needs clang)" OFF)
option(JITRIG_FUZZ "Build the fuzzers, and all else under ASan and UBSan (needs clang)" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
if(is_top_level AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
if(JITRIG_BUILD_TESTS)
  enable_testing()
endif()

include(GNUInstallDirs)
include(cmake/Components.cmake)
include(cmake/JitrigTesting.cmake)
include(emitters/library/Library.cmake)
if(JITRIG_INSTALL)
  include(packaging/InstallLibrary.cmake)
endif()
if(NOT JITRIG_BUILD_PROGRAM)
  _jitrig_import_program()
  return()
endif()

if(CMAKE_VERSION VERSION_LESS 3.25)
  message(FATAL_ERROR "The program needs CMake 3.25. For the library alone, give -DJITRIG_BUILD_PROGRAM=OFF.")
endif()
include(cmake/Dependencies.cmake)

add_library(jitrig_headers INTERFACE)
target_include_directories(jitrig_headers INTERFACE "${PROJECT_SOURCE_DIR}")

# The plugin is a shared object, and links none of the bindings, which need Unicorn.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(binding_files "/(engines|process|bindings|unicorn_context)\\.cpp$")
jitrig_component(targets targets EXCLUDE "/abi\\.cpp$|${binding_files}" LINK jitrig_emit PkgConfig::capstone)
jitrig_component(bindings targets ONLY "${binding_files}" COLD LINK jitrig_targets PkgConfig::unicorn)
jitrig_component(emitters emitters/guest COLD LINK jitrig_targets fmt::fmt)

jitrig_component(support harness/support LINK jitrig_emit fmt::fmt Threads::Threads PkgConfig::zstd)
jitrig_component(report harness/report COLD LINK jitrig_support nlohmann_json::nlohmann_json PkgConfig::zlib)
include(harness/report/Page.cmake)
jitrig_embed_page(jitrig_report)
jitrig_embed_text(jitrig_report docs/findings.md findings_page.inc)
jitrig_component(object harness/object LINK jitrig_support jitrig_targets PkgConfig::elfutils)
jitrig_component(unwind harness/unwind LINK jitrig_object jitrig_report)
jitrig_component(code harness/code LINK jitrig_unwind)
jitrig_component(oracle harness/oracle LINK jitrig_code)
jitrig_component(relay harness/relay LINK jitrig_oracle)
jitrig_component(explain harness/explain LINK jitrig_relay)
include(harness/plugin/Plugin.cmake)
jitrig_component(engine harness/engine LINK jitrig_object jitrig_bindings)
jitrig_component(stepping harness/stepping LINK jitrig_explain jitrig_engine jitrig_emitters)
jitrig_component(debugger harness/debugger COLD
                 LINK jitrig_stepping nlohmann_json::nlohmann_json)
jitrig_embed_text(jitrig_debugger harness/debugger/lldb/bridge.py lldb_bridge.inc)
jitrig_component(scenario harness/scenario COLD
                 LINK jitrig_emitters jitrig_unwind tomlplusplus::tomlplusplus)
jitrig_component(runner harness/runner COLD LINK jitrig_scenario jitrig_debugger)
jitrig_component(check harness/check COLD LINK jitrig_relay jitrig_debugger PkgConfig::seccomp
                 nlohmann_json::nlohmann_json)
jitrig_component(profiler harness/profiler COLD LINK jitrig_check)
jitrig_component(repro harness/repro COLD LINK jitrig_runner jitrig_check)
jitrig_component(cli harness/cli COLD EXCLUDE "/main\\.cpp$" LINK jitrig_repro jitrig_profiler CLI11::CLI11)

if(JITRIG_BUILD_TESTS)
  file(GLOB emit_tests CONFIGURE_DEPENDS emitters/library/*_test.cpp)
  jitrig_component_tests(emit ${emit_tests})
  jitrig_component(testing testing COLD EXCLUDE "/testing/oracle/"
                   LINK jitrig_support jitrig_emitters jitrig_bindings Catch2::Catch2)
  jitrig_component(oracle_testing testing/oracle LINK jitrig_stepping jitrig_testing)
  target_link_libraries(stepping_test PRIVATE jitrig_oracle_testing)
  target_link_libraries(check_test PRIVATE jitrig_oracle_testing jitrig_scenario)
  target_link_libraries(explain_test PRIVATE jitrig_oracle_testing)
  target_link_libraries(runner_test PRIVATE jitrig_oracle_testing)
  target_compile_definitions(jitrig_testing PRIVATE JITRIG_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                    JITRIG_BINARY_DIR="${PROJECT_BINARY_DIR}")
endif()

add_executable(jitrig harness/cli/main.cpp)
target_link_libraries(jitrig PRIVATE jitrig_cli)
# glibc's allocator takes a fifth of an audit's time. A sanitizer brings its own.
if(NOT JITRIG_SANITIZE AND NOT JITRIG_FUZZ)
  target_link_libraries(jitrig PRIVATE mimalloc)
endif()
jitrig_set_warnings(jitrig)
add_dependencies(jitrig jitrig_plugin)

# The program finds its scenarios and its QEMU from where it lies, so that an installation can be moved.
file(RELATIVE_PATH scenarios_from_bindir "${CMAKE_INSTALL_FULL_BINDIR}"
     "${CMAKE_INSTALL_FULL_DATADIR}/jitrig/scenarios")
file(RELATIVE_PATH engine_from_bindir "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBEXECDIR}/jitrig")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/scenarios" "${PROJECT_BINARY_DIR}/bundled-scenarios" SYMBOLIC)
target_compile_definitions(jitrig_cli PRIVATE JITRIG_VERSION="${PROJECT_VERSION}"
                                              JITRIG_SCENARIOS_FROM_BINDIR="${scenarios_from_bindir}"
                                              JITRIG_ENGINE_FROM_BINDIR="${engine_from_bindir}"
                                              JITRIG_PLUGIN_NAME="${plugin_name}")

add_executable(jitrig::jitrig ALIAS jitrig)
if(JITRIG_BENCHMARKS)
  include(benchmarks/Benchmarks.cmake)
endif()
if(JITRIG_INSTALL)
  include(packaging/InstallProgram.cmake)
endif()
if(JITRIG_BUILD_TESTS)
  jitrig_add_scenarios(scenarios)
  include(packaging/tests/Tests.cmake)
  jitrig_add_page_test()
  add_test(NAME "repeated runs are compared cell by cell"
           COMMAND "${PROJECT_SOURCE_DIR}/ci/repeat_test.sh" "${PROJECT_BINARY_DIR}")
  add_test(NAME "the manual's examples print what it shows"
           COMMAND "${PROJECT_SOURCE_DIR}/ci/examples_test.sh" "${PROJECT_BINARY_DIR}")
  set_tests_properties("repeated runs are compared cell by cell" "the manual's examples print what it shows"
                       PROPERTIES LABELS unit SKIP_RETURN_CODE 77)
endif()
