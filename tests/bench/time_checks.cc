// time_checks MODE SERVER SECONDS CASE...
//
// Checks the cases round-robin and prints one number, in milliseconds unless MODE is `rate`.
//   cpp, c   median check latency through that client
//   failing  the same as cpp, for cases that are a MISMATCH
//   first    latency of the first check, on a connection that is already open
//   wire     median latency of a no-op gRPC call with the same tensors
//   rate     checks per second from 16 threads

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "client/c/handles.h"
#include "client/cli/cases/case_directory.h"
#include "verifyop/v1/verifier.grpc.pb.h"

namespace verifyop {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct BenchmarkConfig {
  std::string server;
  Seconds duration;
  std::vector<Case> cases;
  Client client{{.server = server, .use_environment = false}};

  void RunCheck(size_t iteration, Verdict expected = Verdict::kMatch) const {
    const Result result = client.Check(cases[iteration % cases.size()]);
    if (result.verdict == expected) return;
    std::cerr << result << '\n';
    throw std::runtime_error("result.verdict differs from the expected verdict");
  }
};

double TimeCallMs(const std::function<void()>& call) {
  const auto start = Clock::now();
  call();
  return 1000 * Seconds(Clock::now() - start).count();
}

double MeasureMedianMs(const BenchmarkConfig& config,
                       const std::function<void(size_t iteration)>& call) {
  call(0);
  std::vector<double> times;
  const auto end = Clock::now() + config.duration;
  while (Clock::now() < end || times.size() < 3)
    times.push_back(TimeCallMs([&] { call(times.size() + 1); }));
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double TimeCppClient(const BenchmarkConfig& config) {
  return MeasureMedianMs(config, [&](size_t iteration) { config.RunCheck(iteration); });
}

double TimeMismatch(const BenchmarkConfig& config) {
  return MeasureMedianMs(config,
                         [&](size_t iteration) { config.RunCheck(iteration, Verdict::kMismatch); });
}

double TimeFirstCheck(const BenchmarkConfig& config) {
  static_cast<void>(config.client.ListOps("ggml"));
  return TimeCallMs([&] { config.RunCheck(0); });
}

double TimeCClient(const BenchmarkConfig& config) {
  const verifyop_client_options options = {.server = config.server.c_str()};
  const std::unique_ptr<verifyop_client, decltype(&verifyop_client_free)> client(
      verifyop_client_new(&options), verifyop_client_free);
  return MeasureMedianMs(config, [&](size_t iteration) {
    const verifyop_case test_case = {config.cases[iteration % config.cases.size()]};
    verifyop_result* result = verifyop_check(client.get(), &test_case);
    const bool matches = verifyop_result_verdict(result) == VERIFYOP_MATCH;
    verifyop_result_free(result);
    if (!matches) throw std::runtime_error("the verdict is not MATCH");
  });
}

double MeasureThroughput(const BenchmarkConfig& config) {
  constexpr int kThreadCount = 16;
  config.RunCheck(0);
  const auto start = Clock::now();
  std::atomic<size_t> check_count = 0;
  std::vector<std::future<void>> threads(kThreadCount);
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      while (Clock::now() < start + 4 * config.duration) config.RunCheck(check_count++);
    });
  }
  for (std::future<void>& thread : threads) thread.get();
  return static_cast<double>(check_count) / Seconds(Clock::now() - start).count();
}

class NoOpService final : public v1::VerifierService::Service {
  grpc::Status VerifyOp(grpc::ServerContext* /*context*/, const v1::VerifyOpRequest* /*request*/,
                        v1::VerifyOpResponse* /*response*/) override {
    return grpc::Status::OK;
  }
};

double TimeTransport(const BenchmarkConfig& config) {
  NoOpService service;
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .SetMaxReceiveMessageSize(-1)
                          .RegisterService(&service)
                          .BuildAndStart();
  const auto stub = v1::VerifierService::NewStub(
      grpc::CreateChannel("127.0.0.1:" + std::to_string(port), grpc::InsecureChannelCredentials()));
  v1::VerifyOpRequest request;
  for (const auto& tensors : {config.cases[0].inputs, config.cases[0].actual}) {
    for (const Tensor& tensor : tensors) request.add_inputs()->set_data(tensor.data, tensor.bytes);
  }
  return MeasureMedianMs(config, [&](size_t /*iteration*/) {
    grpc::ClientContext context;
    v1::VerifyOpResponse response;
    if (!stub->VerifyOp(&context, request, &response).ok())
      throw std::runtime_error("VerifyOp RPC to the no-op service failed");
  });
}

}  // namespace
}  // namespace verifyop

int main(int argc, char** argv) {
  const std::map<std::string, double (*)(const verifyop::BenchmarkConfig&)> modes = {
      {"cpp", verifyop::TimeCppClient},    {"c", verifyop::TimeCClient},
      {"failing", verifyop::TimeMismatch}, {"first", verifyop::TimeFirstCheck},
      {"wire", verifyop::TimeTransport},   {"rate", verifyop::MeasureThroughput}};
  if (argc < 5 || !modes.contains(argv[1])) {
    std::cerr << "usage: time_checks MODE SERVER SECONDS CASE...\n";
    return 2;
  }
  verifyop::BenchmarkConfig config = {argv[2], verifyop::Seconds(std::stod(argv[3]))};
  for (int i = 4; i < argc; ++i)
    config.cases.push_back(verifyop::files::LoadCases(argv[i]).value().at(0));
  std::cout << modes.at(argv[1])(config) << '\n';
}
