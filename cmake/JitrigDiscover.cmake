# CTest reads this when it starts, with `jitrig_command` set by jitrig_add_scenarios.
if(NOT "$ENV{JITRIG_ALLOW_UNSUPPORTED}" STREQUAL "")
  list(APPEND jitrig_command --allow-unsupported "$ENV{JITRIG_ALLOW_UNSUPPORTED}")
endif()
if(NOT "$ENV{JITRIG_SAMPLE}" STREQUAL "")
  list(APPEND jitrig_command --sample "$ENV{JITRIG_SAMPLE}")
endif()
execute_process(COMMAND ${jitrig_command} --list-for-ctest
                OUTPUT_VARIABLE jitrig_tests RESULT_VARIABLE jitrig_status ERROR_QUIET)
if(jitrig_status EQUAL 0)
  cmake_language(EVAL CODE "${jitrig_tests}")
else()
  # A mistake in a scenario must fail the run, and not just empty it.
  list(GET jitrig_command 2 jitrig_folder)
  add_test("listing ${jitrig_folder}" ${jitrig_command} --list)
  set_tests_properties("listing ${jitrig_folder}" PROPERTIES LABELS scenario)
endif()
