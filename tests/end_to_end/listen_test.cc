// A second server must not take over the address of the first.

#include <csignal>
#include <filesystem>
#include <list>
#include <string>

#include "tests/end_to_end/server_fixture.h"

namespace verifyop::test {
namespace {

void ExpectAddressInUse(const std::vector<std::string>& flags) {
  Process server(MakeServerCommand(flags));
  ASSERT_EQ(server->ReadLine(), std::nullopt) << flags[1];
  EXPECT_EQ(server->Wait(), 2);
  EXPECT_THAT(server.ReadStderr(), HasSubstr("in use"));
}

TEST(ListenTest, SecondServerLeavesUnixSocketToFirst) {
  const TempDirectory directory;
  const std::string address = "unix:" + directory.GetPath("socket");
  const ServerFixture first({"--listen", address});
  ExpectAddressInUse({"--listen", address});

  // A server removes its own socket file when its stdin closes.
  Process exiting(MakeServerCommand({"--listen", address}));
  exiting->CloseStdin();
  exiting->Wait();
  EXPECT_THAT(first.Verify(MakeConvRequest()), HasVerdict(v1::VERDICT_MATCH));
}

TEST(ListenTest, OnlyOneOfSimultaneousServersGetsUnixSocket) {
  const TempDirectory directory;
  std::list<Process> servers;
  while (servers.size() < 4)
    servers.emplace_back(MakeServerCommand({"--listen", "unix:" + directory.GetPath("socket")}));
  int listening_count = 0;
  for (Process& server : servers) listening_count += server->ReadLine() ? 1 : 0;
  EXPECT_EQ(listening_count, 1);
}

TEST(ListenTest, ReusesStaleSocketFile) {
  const TempDirectory directory;
  const std::string address = "unix:" + directory.GetPath("socket");
  TestServer killed({"--listen", address});
  killed.process()->SendSignal(SIGKILL);
  killed.process()->Wait();
  ASSERT_TRUE(std::filesystem::is_socket(directory.GetPath("socket")));
  EXPECT_THAT(ServerFixture({"--listen", address}).Verify(MakeConvRequest()),
              HasVerdict(v1::VERDICT_MATCH));
}

TEST(ListenTest, SecondServerGetsNoAddressOfTcpPort) {
  std::string address;
  {
    const ServerFixture first;
    address = first.server.address();
    ExpectAddressInUse({"--listen", address});
    // This name may also resolve to ::1, which is free.
    ExpectAddressInUse({"--listen", "localhost" + address.substr(address.rfind(':'))});
    EXPECT_THAT(first.Verify(MakeConvRequest()), HasVerdict(v1::VERDICT_MATCH));
  }
  EXPECT_THAT(ServerFixture({"--listen", address}).Verify(MakeConvRequest()),
              HasVerdict(v1::VERDICT_MATCH));
}

}  // namespace
}  // namespace verifyop::test
