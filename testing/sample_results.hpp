#pragma once

#include "harness/report/result.hpp"

namespace jitrig::testing {

/// A FAIL with something in every field. Each piece of text ends with `suffix`.
inline Result full_result(const std::string& suffix = "") {
  const ListingLine right{0,
                          "55",
                          "push rbp" + suffix,
                          true,
                          false,
                          "rsp+8 ra=c-8",
                          "rsp+8 ra=c-8",
                          -8,
                          0,
                          {{"ra", "c-8", "c-8", -8, -8, false}}};
  const ListingLine wrong{
      1,
      "4154",
      "push r12",
      true,
      true,
      "rsp+8 ra=c-8" + suffix,
      "rsp+16 ra=c-8",
      -16,
      -8,
      {{"ra" + suffix, "c-8", "c-8", -16, -8, true}, {"rbx", "s", "r11" + suffix, {}, {}, true}}};
  return {
      .scenario = "trace" + suffix,
      .target = "x86_64" + suffix,
      .engine = "qemu" + suffix,
      .debugger = "gdb" + suffix,
      .status = Status::fail,
      .reason = "a reason" + suffix,
      .instructions_checked = 1866,
      .shares = {1, 1, {{"it was never published" + suffix, 2}}},
      .functions = {{"TRACE_1" + suffix, 0xffffffff00000040, 8, 2, {3, 7}, 0, ".cfi_x" + suffix}},
      .findings = {{.code = "wrong-cfa" + suffix,
                    .severity = Severity::call_site,
                    .function = "TRACE_1" + suffix,
                    .offsets = {1},
                    .registers = {"rsp" + suffix},
                    .message = "the CFA is 8 bytes too low" + suffix,
                    .listing = {right, wrong, {.offset = 3, .bytes = "c3", .text = "ret"}},
                    .backtrace = "#1 ??" + suffix}},
      .failures = {{"x.toml:3:1" + suffix, "the stop differs" + suffix, "x.lua:2" + suffix,
                    "x.lua:9" + suffix, "=> nop" + suffix}},
      .unchecked = {"d8 cannot be read" + suffix},
      .program = ProgramEnd{3, "SIGILL" + suffix},
      .transcript = "-exec-continue" + suffix,
      .artifacts = "/kept" + suffix,
      .rerun = "jitrig run x" + suffix,
      .seconds = 1.5,
      .host = "laptop" + suffix};
}

inline Result plain_result(std::string scenario, std::string target, Status status,
                           std::string debugger = "gdb") {
  return {.scenario = std::move(scenario),
          .target = std::move(target),
          .engine = "qemu",
          .debugger = std::move(debugger),
          .status = status};
}

/// Markup, quotes, a shell substitution, terminal controls and bytes that are not UTF-8.
inline const std::string hostile_text =
    "</script><img src=x onerror=\"document.title='owned'\"><!--]]>&$(id)\x1b[2J\r\n\xff\xc2\x9b";

} // namespace jitrig::testing
