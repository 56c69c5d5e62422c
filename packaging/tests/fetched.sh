#!/bin/bash
# shellcheck source=packaging/tests/common.sh
. "$(dirname "$0")/common.sh"
need cc c++ git

# A repository of the working tree, so that changes not yet committed are tested too.
unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE
export GIT_CONFIG_GLOBAL=/dev/null
git init --quiet --initial-branch=main repository
cp -r "$source"/{CMakeLists.txt,cmake,emitters,targets} repository
git -C repository add .
git -C repository -c user.name=test -c user.email=test@invalid commit --quiet --message=test

mkdir user
cp "$source/examples/calculator/calculator.c" user
cat > user/CMakeLists.txt << END
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES C)
include(FetchContent)
FetchContent_Declare(jitrig GIT_REPOSITORY "file://$work/repository" GIT_TAG main)
FetchContent_MakeAvailable(jitrig)
add_executable(calculator calculator.c)
target_link_libraries(calculator PRIVATE jitrig::emit)
enable_testing()
jitrig_add_check(unwinds COMMAND calculator 20 double 2)
END
cmake -S user -B user/build "${quick_build[@]}" "-DJITRIG_PROGRAM=$build/jitrig" > /dev/null
cmake --build user/build > /dev/null
expect 0 '^42$' user/build/calculator 20 double 2
expect 0 'Total Tests: 1' ctest --test-dir user/build -N -L check
expect 1 '^0$' grep -Eci 'unicorn|capstone|catch2' user/build/CMakeCache.txt
