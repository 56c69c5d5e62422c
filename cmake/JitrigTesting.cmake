# Puts jitrig's tests into a project's CTest. The program is the target jitrig::jitrig.

# Sets `out` to the words as bracket arguments, in which CMake expands nothing.
function(_jitrig_quote out)
  set(quoted "")
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "")
  foreach(word IN LISTS arg_UNPARSED_ARGUMENTS)
    string(APPEND quoted " [====[${word}]====]")
  endforeach()
  set(${out} "${quoted}" PARENT_SCOPE)
endfunction()

function(_jitrig_require_program)
  if(NOT TARGET jitrig::jitrig)
    message(FATAL_ERROR "This jitrig has only the emitter library. Install the program, or set "
                        "JITRIG_BUILD_PROGRAM before adding jitrig to the build.")
  endif()
endfunction()

# jitrig_add_scenarios(DIR [TARGETS name...] [ENGINES name...] [DEBUGGERS name...] [OPTIONS word...])
#
# Adds a test for each scenario under DIR, target, engine and debugger. They are listed whenever
# CTest starts, so a new scenario needs no new build. OPTIONS go to `jitrig run`.
function(jitrig_add_scenarios folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "TARGETS;ENGINES;DEBUGGERS;OPTIONS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "jitrig_add_scenarios: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  _jitrig_require_program()
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  set(words "$<TARGET_FILE:jitrig::jitrig>" run "${folder}" ${arg_OPTIONS})
  foreach(kind IN ITEMS target engine debugger)
    string(TOUPPER "${kind}s" keyword)
    foreach(name IN LISTS arg_${keyword})
      list(APPEND words "--${kind}" "${name}")
    endforeach()
  endforeach()
  _jitrig_quote(command ${words})

  string(SHA1 id "${command}")
  set(script "${CMAKE_CURRENT_BINARY_DIR}/jitrig_scenarios_${id}")
  file(GENERATE OUTPUT "${script}-$<CONFIG>.cmake" CONTENT
       "set(jitrig_command${command})\ninclude([====[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/JitrigDiscover.cmake]====])\n")
  get_property(is_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  set(config "${CMAKE_BUILD_TYPE}")
  if(is_multi_config)
    set(config "\${CTEST_CONFIGURATION_TYPE}")
  endif()
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${script}-${config}.cmake")
endfunction()

# jitrig_add_check(NAME COMMAND program [argument...] [OPTIONS word...])
#
# Adds a test that runs the program, which may be a CMake target, under `jitrig check`. OPTIONS go
# to jitrig. The test fails when nothing was checked.
function(jitrig_add_check name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;OPTIONS")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_COMMAND)
    message(FATAL_ERROR "usage: jitrig_add_check(NAME COMMAND program [argument...] [OPTIONS word...])")
  endif()
  _jitrig_require_program()
  list(GET arg_COMMAND 0 program)
  if(TARGET "${program}")
    string(LENGTH "${program}" length)
    string(SUBSTRING "${arg_COMMAND}" ${length} -1 arguments)
    set(arg_COMMAND "$<TARGET_FILE:${program}>${arguments}")
  endif()
  add_test(NAME "${name}"
           COMMAND "$<TARGET_FILE:jitrig::jitrig>" check ${arg_OPTIONS} -- ${arg_COMMAND})
  set_tests_properties("${name}" PROPERTIES LABELS check)
endfunction()

# A cross-compiled or fetched library comes without the program, but the build machine may have it.
function(_jitrig_import_program)
  find_program(JITRIG_PROGRAM jitrig NO_CMAKE_FIND_ROOT_PATH)
  if(JITRIG_PROGRAM AND NOT TARGET jitrig::jitrig)
    add_executable(jitrig::jitrig IMPORTED GLOBAL)
    set_target_properties(jitrig::jitrig PROPERTIES IMPORTED_LOCATION "${JITRIG_PROGRAM}")
  endif()
endfunction()
