#include "verifyop/client.h"

#include <algorithm>
#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/request.h"
#include "client/cpp/save.h"
#include "client/cpp/sweep.h"
#include "verifyop/recorder.h"

namespace verifyop {

namespace {

std::optional<std::string> FindValidationError(const Case& test_case, const CheckOptions& options) {
  for (const ExpectedTensor& expected : options.expected) {
    for (const Tensor* tensor : {&expected.source, &expected.device}) {
      if (const auto error = TensorProblem(*tensor))
        return "expected " + expected.name + ": " + *error;
    }
  }
  return CaseProblem(test_case);
}

}  // namespace

struct Client::State {
  std::unique_ptr<client::Connection> connection;
  std::optional<Recorder> failure_recorder;

  std::mutex mutex;
  std::condition_variable slot_freed;
  int in_flight_count = 0;
};

Client::Client(ClientOptions options) : state_(std::make_shared<State>()) {
  state_->connection = std::make_unique<client::Connection>(std::move(options));
  const std::string& save_dir = state_->connection->options().save_dir;
  if (!save_dir.empty()) state_->failure_recorder.emplace(save_dir);
}

Result Client::Check(const Case& test_case, const CheckOptions& options) const {
  const std::optional<std::string> validation_error = FindValidationError(test_case, options);
  const Device device = client::ResolveDevice(test_case.device, state_->connection->options());
  Result result = validation_error ? Result{.error = *validation_error}
                                   : state_->connection->Verify(test_case, device, options);
  result.op = test_case.op.dialect + " " + test_case.op.name;
  result.device = device;
  if (state_->failure_recorder && !validation_error && IsFailure(result.verdict)) {
    client::SaveFailure(test_case, options.label, *state_->failure_recorder, result);
  }
  return result;
}

std::future<Result> Client::CheckAsync(Case test_case, CheckOptions options) const {
  const int limit = std::max(state_->connection->options().max_in_flight, 1);
  std::unique_lock lock(state_->mutex);
  state_->slot_freed.wait(lock, [&] { return state_->in_flight_count < limit; });
  ++state_->in_flight_count;
  lock.unlock();
  return std::async(std::launch::async, [self = *this, test_case = std::move(test_case),
                                         options = std::move(options)]() mutable {
    // Move the case out: the closure lives as long as the future.
    Result result = self.Check(std::exchange(test_case, {}), options);
    const std::scoped_lock guard(self.state_->mutex);
    --self.state_->in_flight_count;
    self.state_->slot_freed.notify_one();
    return result;
  });
}

SweepReport Client::Sweep(const SweepOptions& options, const Backend& backend) const {
  return client::RunSweep(*state_->connection, options, backend);
}

OpList Client::ListOps(const std::string& dialect, const ListOpsOptions& options) const {
  return state_->connection->ListOps(dialect, options);
}

}  // namespace verifyop
