#include "harness/oracle/blocks/company.hpp"

#include "testing/catch.hpp"

namespace jitrig {

TEST_CASE("a thread has been alone only if no other has run since it looked") {
  Company company;
  company.join();
  CHECK(company.has_been_alone_since(company.look()));

  const std::uint64_t before = company.look();
  company.join();
  const std::uint64_t during = company.look();
  CHECK(!company.has_been_alone_since(during));

  company.leave();
  CHECK(!company.has_been_alone_since(before));
  CHECK(!company.has_been_alone_since(during));
  CHECK(company.has_been_alone_since(company.look()));

  company.join();
  company.disband();
  company.join();
  CHECK(company.has_been_alone_since(company.look()));
}

} // namespace jitrig
