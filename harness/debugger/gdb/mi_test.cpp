#include "harness/debugger/gdb/mi.hpp"

#include "testing/catch.hpp"

namespace jitrig {

TEST_CASE("an MI result has a token and a class and nested values") {
  const auto record = parse_mi_record(
      R"(12^done,stack=[frame={level="0",addr="0x1f"},frame={level="1",args=[]}],ids=["i1","i2"])");
  REQUIRE(record);
  CHECK(record->kind == '^');
  CHECK(record->token == 12);
  CHECK(record->value.name == "done");
  const std::vector<MiValue>& frames = record->value["stack"].items;
  REQUIRE(frames.size() == 2);
  CHECK(frames[0]["addr"].number() == 31);
  CHECK(frames[1]["level"].number() == 1);
  CHECK_FALSE(frames[1]["addr"].number());
  CHECK(record->value["ids"].items.at(1).text == "i2");
}

TEST_CASE("MI text is unescaped") {
  const auto record = parse_mi_record(R"(~"a\"b\\c\n\t\303\2511\e")");
  REQUIRE(record);
  CHECK_FALSE(record->token);
  CHECK(record->value.text == "a\"b\\c\n\t\xc3\xa9"
                              "1\033");
}

TEST_CASE("a quoted MI argument is one line that reads back as it was") {
  CHECK(mi_quote("a\"\n-gdb-exit\\") == R"("a\"\012-gdb-exit\\")");
  std::string every_byte;
  for (int byte = 0; byte < 256; ++byte) {
    every_byte += {static_cast<char>(byte), '7'};
  }
  CHECK(parse_mi_record("~" + mi_quote(every_byte)).value().value.text == every_byte);
}

TEST_CASE("other lines are not MI records") {
  const std::string line =
      GENERATE(as<std::string>(), "", "(gdb) ", "12", "^", "warning: x", "^done,", "^done,a",
               "^done,a=", R"(^done,a="x)", R"(^done,a="x\)", R"(^done,a={b="1"])",
               R"(^done,a="1" x)", "~text", "^done,a=" + std::string(100000, '['));
  CAPTURE(line.substr(0, 40));
  CHECK_FALSE(parse_mi_record(line));
}

} // namespace jitrig
