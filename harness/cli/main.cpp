#include "harness/cli/command.hpp"

int main(int argc, char** argv) { return jitrig::run_command_line(argc, argv); }
