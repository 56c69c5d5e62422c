# Sources are found by their place, so that a new file or target folder needs no edit here.

if(JITRIG_FUZZ)
  add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined
                      -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
elseif(JITRIG_SANITIZE)
  # Traps and calls compile much sooner than messages and inline checks. ASan reports the traps.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize=vptr -fsanitize-trap=undefined
                      -fsanitize-address-outline-instrumentation -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address)
endif()
if(JITRIG_PRECOMPILED_HEADER)
  add_compile_options(-fPIC "SHELL:-include-pch \"${JITRIG_PRECOMPILED_HEADER}\"")
endif()

function(jitrig_set_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor
                                           $<$<BOOL:${JITRIG_WERROR}>:-Werror>)
  # GCC 12 sees overlapping copies in ordinary string concatenation (GCC bug 105329).
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)
  endif()
  # clang 19 blames us for a deprecated call inside libstdc++ 12's stable_sort.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
  # Pages are built in as string literals, longer than the standard promises to take.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-overlength-strings>)
endfunction()

# A unity build compiles each folder as one file, so file-local names must be unique in a folder.
function(jitrig_group_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${group}")
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

# jitrig_component(NAME FOLDER [COLD] [ONLY regex] [EXCLUDE regex] [LINK library...])
# Builds FOLDER's sources as jitrig_NAME, its *_test.cpp files as NAME_test, and each X_fuzz.cpp
# as X_fuzz. COLD code does no work per instruction, so it is optimised less and compiles sooner.
function(jitrig_component name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "COLD" "ONLY;EXCLUDE" "LINK")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
  if(arg_ONLY)
    list(FILTER sources INCLUDE REGEX "${arg_ONLY}")
  endif()
  set(fuzzers ${sources})
  list(FILTER fuzzers INCLUDE REGEX "_fuzz\\.cpp$")
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cpp$")
  list(FILTER sources EXCLUDE REGEX "_(test|fuzz)\\.cpp$")
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${arg_EXCLUDE}")
  endif()

  if(sources)
    add_library(jitrig_${name} STATIC ${sources})
    target_link_libraries(jitrig_${name} PUBLIC jitrig_headers ${arg_LINK})
    jitrig_set_warnings(jitrig_${name})
    jitrig_group_by_folder(jitrig_${name})
    if(arg_COLD)
      target_compile_options(jitrig_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
    endif()
  else()
    add_library(jitrig_${name} INTERFACE)
    target_link_libraries(jitrig_${name} INTERFACE jitrig_headers ${arg_LINK})
  endif()

  jitrig_component_tests(${name} ${tests})
endfunction()

# jitrig_component_tests(NAME SOURCE...) builds NAME_test, and gives CTest its cases.
function(jitrig_component_tests name)
  set(tests ${ARGN})
  if(JITRIG_FUZZ)
    foreach(source IN LISTS fuzzers)
      cmake_path(GET source STEM fuzzer)
      add_executable(${fuzzer} "${source}")
      target_link_libraries(${fuzzer} PRIVATE jitrig_${name})
      target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
      set_target_properties(${fuzzer} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/fuzzers")
    endforeach()
  endif()

  if(JITRIG_BUILD_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE jitrig_${name} jitrig_testing jitrig_catch_main)
    # Optimising tests costs more time than it saves.
    target_compile_options(${name}_test PRIVATE -O0)
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
    jitrig_set_warnings(${name}_test)
    jitrig_group_by_folder(${name}_test)
    # The warning fails a test, or a section of one, that asserts nothing.
    catch_discover_tests(${name}_test TEST_PREFIX "${name}: " EXTRA_ARGS --warn NoAssertions
                         PROPERTIES LABELS unit SKIP_REGULAR_EXPRESSION "test skipped: ")
  endif()
endfunction()

# Lets the target's sources include a file's text, as a string literal, by the name `include_name`.
function(jitrig_embed_text target file include_name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${file}")
  file(READ "${PROJECT_SOURCE_DIR}/${file}" text)
  file(CONFIGURE OUTPUT "generated/${include_name}" CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
  # The limit of 65,536 is the standard's least; neither GCC nor Clang has one.
  target_compile_options(${target} PRIVATE -Wno-overlength-strings)
endfunction()
