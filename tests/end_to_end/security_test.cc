#include "grpcpp/security/credentials.h"
#include "tests/end_to_end/server_fixture.h"

namespace verifyop::test {
namespace {

constexpr const char* kToken = "0123456789abcdef0123";

// Writes NAME.pem and NAME.key: a self-signed certificate for 127.0.0.1.
void MakeCertificate(const TempDirectory& directory, const std::string& name) {
  Process openssl({VERIFYOP_OPENSSL_PATH, "req", "-x509", "-newkey", "ec", "-pkeyopt",
                   "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=" + name, "-addext",
                   "subjectAltName=IP:127.0.0.1", "-out", directory.GetPath(name + ".pem"),
                   "-keyout", directory.GetPath(name + ".key")});
  ASSERT_EQ(openssl->Wait(), 0) << openssl.ReadStderr();
}

RpcResult VerifyWithAuthorization(const ServerFixture& fixture, const std::string& authorization) {
  grpc::ClientContext context;
  context.AddMetadata("authorization", authorization);
  return fixture.Verify(MakeConvRequest(), context);
}

TEST(TokensTest, AcceptsOnlyTokensInTokenFile) {
  const TempDirectory directory;
  const std::string token = kToken;
  const std::string text = "\xEF\xBB\xBF" + token + " \r\n\r\n# rack two\r\nsecond-" + token;
  ServerFixture fixture({"--token-file", directory.WriteFile("tokens", text)});
  EXPECT_THAT(VerifyWithAuthorization(fixture, "Bearer " + token), HasVerdict(v1::VERDICT_MATCH));
  EXPECT_THAT(VerifyWithAuthorization(fixture, "bearer second-" + token),
              HasVerdict(v1::VERDICT_MATCH));

  const auto is_unauthenticated = HasError(StatusCode::UNAUTHENTICATED, HasSubstr("token"));
  for (const std::string& invalid_header :
       {token, "Bearer " + token + "4", "Bearer " + token.substr(0, 19), std::string("Bearer"),
        std::string("Bearer # rack two")}) {
    EXPECT_THAT(VerifyWithAuthorization(fixture, invalid_header), is_unauthenticated)
        << invalid_header;
  }
  EXPECT_THAT(fixture.Verify(MakeConvRequest()), is_unauthenticated);
  EXPECT_THAT(fixture.VerifyStreamed(MakeConvRequest()), is_unauthenticated);
  EXPECT_EQ(fixture.CallRaw("/verifyop.v1.VerifierService/ListOps", "").error_code(),
            StatusCode::UNAUTHENTICATED);
  EXPECT_TRUE(fixture.CallRaw("/grpc.health.v1.Health/Check", "").ok());
  EXPECT_THAT(fixture.server.process().ReadStderr(), Not(HasSubstr(token)));
}

TEST(TlsTest, RejectsPlaintextClients) {
  const TempDirectory directory;
  MakeCertificate(directory, "server");
  ServerFixture fixture({"--tls-cert", directory.GetPath("server.pem"), "--tls-key",
                         directory.GetPath("server.key")});
  EXPECT_EQ(fixture.Verify(MakeConvRequest()).status.error_code(), StatusCode::UNAVAILABLE);
  fixture.Connect(grpc::SslCredentials({directory.ReadFile("server.pem")}));
  EXPECT_THAT(fixture.Verify(MakeConvRequest()), HasVerdict(v1::VERDICT_MATCH));
}

TEST(TlsTest, MutualTlsAcceptsOnlyTrustedCertificates) {
  const TempDirectory directory;
  for (const char* name : {"server", "rig", "stranger"}) MakeCertificate(directory, name);
  ServerFixture fixture({"--tls-cert", directory.GetPath("server.pem"), "--tls-key",
                         directory.GetPath("server.key"), "--tls-client-ca",
                         directory.GetPath("rig.pem")});
  const auto get_status_code = [&](const std::string& name) {
    fixture.Connect(
        grpc::SslCredentials({directory.ReadFile("server.pem"), directory.ReadFile(name + ".key"),
                              directory.ReadFile(name + ".pem")}));
    return fixture.Verify(MakeConvRequest()).status.error_code();
  };
  EXPECT_EQ(get_status_code("nobody"), StatusCode::UNAVAILABLE);
  EXPECT_EQ(get_status_code("stranger"), StatusCode::UNAVAILABLE);
  EXPECT_EQ(get_status_code("rig"), StatusCode::OK);
}

TEST(FlagsTest, UnsafeOrInvalidFlagsFailStartup) {
  const TempDirectory directory;
  const std::string tokens = directory.WriteFile("tokens", kToken);
  const std::string empty = directory.WriteFile("empty", "");
  const TestServer running_server;
  const std::vector<std::pair<std::vector<std::string>, std::string>> test_cases = {
      {{"--listen", "0.0.0.0:0"}, "--allow-unauthenticated"},
      {{"--listen", "[::]:0"}, "--allow-unauthenticated"},
      {{"--listen", "0.0.0.0:0", "--token-file", tokens}, "--allow-plaintext-tokens"},
      {{"--metrics-listen", "0.0.0.0:0"}, "--allow-remote-metrics"},
      {{"--token-file", empty}, "empty"},
      {{"--token-file", directory.WriteFile("short", "# one\nsecret")}, "line 2"},
      {{"--tls-cert", empty, "--tls-key", empty}, "empty"},
      {{"--tls-cert", tokens, "--tls-key", tokens}, "TLS files"},
      {{"--tls-client-ca", tokens}, "--tls-cert"},
      {{"--listen", "50051"}, "not an address"},
      {{"--listen", running_server.address()}, "in use"},
      {{"--metrics-listen", running_server.address()}, "in use"},
      {{"--max-memory", "1MiB"}, "--max-memory"},
  };
  for (const auto& [flags, expected_error] : test_cases) {
    Process server(MakeServerCommand(flags));
    ASSERT_EQ(server->ReadLine(), std::nullopt) << expected_error;
    EXPECT_EQ(server->Wait(), 2) << expected_error;
    EXPECT_THAT(server.ReadStderr(), HasSubstr(expected_error));
  }
}

}  // namespace
}  // namespace verifyop::test
