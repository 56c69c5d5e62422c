# A project of its own, which uses an installed jitrig.
cmake_minimum_required(VERSION 3.25)
project(calculator LANGUAGES C)

find_package(jitrig REQUIRED)

add_executable(calculator calculator.c)
target_link_libraries(calculator PRIVATE jitrig::emit)
# backtrace() needs tables for the C code too, and not every target has them by default.
target_compile_options(calculator PRIVATE -fasynchronous-unwind-tables)

if(TARGET jitrig::jitrig)
  enable_testing()
  jitrig_add_check(unwinds COMMAND calculator 20 double 2)
endif()
