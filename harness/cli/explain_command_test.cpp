#include "harness/report/explanations.hpp"
#include "harness/support/files.hpp"
#include "testing/catch.hpp"
#include "testing/user_session.hpp"

#include <set>

namespace jitrig {
namespace {

bool looks_like_code(std::string_view text) {
  return text.find('-') != std::string_view::npos && !text.starts_with('-') &&
         !text.ends_with('-') &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz-") == std::string_view::npos;
}

/// Every string of the shape "some-words" in the folders that make findings.
std::set<std::string> hyphenated_literals() {
  std::set<std::string> literals;
  for (const char* folder : {"check", "code", "explain", "object", "oracle", "plugin", "profiler",
                             "runner", "stepping", "unwind"}) {
    for (const auto& file : std::filesystem::recursive_directory_iterator(
             testing::source_directory() / "harness" / folder)) {
      const std::string name = file.path().filename();
      if (!matches_glob("*.[ch]pp", name) || name.ends_with("_test.cpp")) {
        continue;
      }
      const std::string text = read_text_file(file.path());
      for (const std::string_view piece : split(text, '"')) {
        if (looks_like_code(piece)) {
          literals.emplace(piece);
        }
      }
    }
  }
  return literals;
}

TEST_CASE("every code has an explanation, and every explanation a code") {
  std::set<std::string> codes = hyphenated_literals();
  for (const char* other :
       {"big-endian", "little-endian", "frame-pointer", "initial-exec", "perf-map",
        "register-frame", "lost-caller", "extra-caller", "wrong-caller"}) {
    codes.erase(other);
  }
  // These are put together, or named elsewhere.
  codes.insert({"walker-lost-caller", "walker-extra-caller", "walker-wrong-caller", "walker-crash",
                "walker-hang", "walker-deadlock", std::string(program_failed)});

  for (const std::string& code : codes) {
    INFO(code << " needs an entry in docs/findings.md, or a place among the others above");
    CHECK(explain(code).has_value());
  }
  for (const Explanation& entry : all_explanations()) {
    INFO(entry.code);
    CHECK(codes.erase(entry.code) == 1);
    for (const std::string& part : {entry.summary, entry.why, entry.mend}) {
      CHECK(part.ends_with('.'));
      CHECK(part.find("](") == std::string::npos);
    }
    CHECK_FALSE(entry.example.empty());
  }
}

TEST_CASE("explain takes a code as a report prints it, and names the nearest to a wrong one") {
  const testing::UserSession user;
  const ProgramOutput plain = user.run("explain wrong-cfa");
  CHECK(plain.output.find(".cfi_def_cfa_offset") != std::string::npos);
  CHECK(user.run("explain error[Wrong-CFA]:").output == plain.output);
  CHECK(user.run("explain").output.find("walker-deadlock") != std::string::npos);

  const ProgramOutput refused = user.run("explain wrong-cfi");
  CHECK(refused.end.exit_status == 2);
  CHECK(refused.errors.find("the nearest is 'wrong-cfa'") != std::string::npos);
}

} // namespace
} // namespace jitrig
