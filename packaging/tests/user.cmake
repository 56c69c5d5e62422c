cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)
find_package(jitrig 0.1 REQUIRED)

add_executable(user user.cpp)
target_link_libraries(user PRIVATE jitrig::emit)

enable_testing()
add_test(NAME shares COMMAND user)
jitrig_add_check(unwinds COMMAND user OPTIONS --function count_entries)
jitrig_add_scenarios(scenarios TARGETS aarch64 ppc64le ENGINES unicorn DEBUGGERS none)
