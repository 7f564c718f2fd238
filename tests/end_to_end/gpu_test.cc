#include "tests/end_to_end/server_fixture.h"
#include "tests/support/fake_gpu.h"

namespace verifyop::test {
namespace {

TEST(GpuTest, ReturnsGpuAndCpuResults) {
  const ServerFixture fixture(MakeFakeGpuFlags());
  for (const RpcResult& result :
       {fixture.Verify(MakeConvRequest()), fixture.VerifyStreamed(MakeConvRequest())}) {
    ASSERT_THAT(result, HasVerdict(v1::VERDICT_MATCH));
    EXPECT_EQ(result.response.agreement(), v1::AGREEMENT_AGREE);
    EXPECT_THAT(result.response.gpu().computed_by(), HasSubstr("fake GPU"));
    EXPECT_THAT(DecodeFloats(result.response.outputs(0).gpu().data()), ElementsAre(21, 22, 22));
    EXPECT_EQ(result.response.outputs(0).gpu_vs_cpu().elements(), 3);
  }
}

TEST(GpuTest, WrongResultIsCountedAndDoesNotChangeVerdict) {
  const ServerFixture fixture(MakeFakeGpuFlags());
  const RpcResult result = fixture.Verify(MakeConvRequest(kTriggerWrongResult));
  EXPECT_THAT(result, HasVerdict(v1::VERDICT_MATCH));
  EXPECT_EQ(result.response.agreement(), v1::AGREEMENT_DISAGREE);
  EXPECT_EQ(fixture.server.GetMetric("verifyop_reference_disagreements_total", {{"engine", "gpu"}}),
            1);
}

TEST(GpuTest, OutOfMemoryAffectsOneRequest) {
  const ServerFixture fixture(MakeFakeGpuFlags({"--require-gpu"}));
  const RpcResult failed = fixture.Verify(MakeConvRequest(kTriggerOutOfMemory));
  EXPECT_THAT(failed, HasVerdict(v1::VERDICT_MATCH));
  EXPECT_EQ(failed.response.gpu().status(), v1::ENGINE_STATUS_FAILED);
  EXPECT_THAT(failed.response.gpu().detail(), HasSubstr("out of memory"));
  EXPECT_EQ(fixture.Verify(MakeConvRequest()).response.gpu().status(), v1::ENGINE_STATUS_COMPUTED);
  EXPECT_EQ(fixture.server.GetMetric("verifyop_gpu_up"), 1);
}

TEST(GpuTest, StickyErrorMarksGpuUnavailableAndCpuContinues) {
  const ServerFixture fixture(MakeFakeGpuFlags());
  for (const float first : {kTriggerStickyError, 1.0F}) {
    const RpcResult result = fixture.Verify(MakeConvRequest(first));
    EXPECT_THAT(result, HasVerdict(v1::VERDICT_MATCH));
    EXPECT_EQ(result.response.gpu().status(), v1::ENGINE_STATUS_UNAVAILABLE);
    EXPECT_THAT(result.response.gpu().detail(), HasSubstr("illegal memory access"));
  }
  EXPECT_EQ(fixture.server.GetMetric("verifyop_gpu_up"), 0);
  EXPECT_EQ(fixture.server.GetMetric("verifyop_gpu_lost"), 1);
}

TEST(GpuTest, ServerExitsWhenRequiredGpuIsLost) {
  ServerFixture fixture(MakeFakeGpuFlags({"--require-gpu"}));
  EXPECT_THAT(fixture.Verify(MakeConvRequest(kTriggerStickyError)), HasVerdict(v1::VERDICT_MATCH));
  EXPECT_EQ(fixture.server.process()->Wait(), 1);
}

TEST(GpuTest, StartupFailsWithoutRequiredGpu) {
  const TempDirectory directory;
  Process server(
      MakeServerCommand({"--require-gpu", "--gpu-module", directory.WriteFile("gpu.so", "no")}));
  EXPECT_EQ(server->Wait(), 1);
  EXPECT_THAT(server.ReadStderr(), HasSubstr("--require-gpu"));
}

}  // namespace
}  // namespace verifyop::test
