// Keeps failing cases on disk, in the format that `verifyop check` reads.

#ifndef VERIFYOP_SERVER_STORE_FAILURE_STORE_H_
#define VERIFYOP_SERVER_STORE_FAILURE_STORE_H_

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/metrics/metrics.h"
#include "server/store/store_directory.h"
#include "server/verify/request.h"

namespace verifyop {
struct Device;
struct Result;
namespace v1 {
class VerifyOpResponse;
}
}  // namespace verifyop

namespace verifyop::server {

// Returns the form in which an entry holds the label `value`. It is as long as in the metrics.
std::string NormalizeLabelValue(std::string_view value);

// `labels` have the names that the metrics use.
Device GetDeviceFromLabels(const Labels& labels);

// Thread-safe.
class FailureStore {
 public:
  FailureStore(std::filesystem::path root, int64_t max_bytes);

  StoreDirectory& directory() { return directory_; }

  // Sets the URL of the list of cases.
  void SetListUrl(std::string url);

  // Stores a case, unless an identical one is stored, and returns the URL of its page. `reply` must
  // have no tensor data. Returns RESOURCE_EXHAUSTED if the case is too large.
  absl::StatusOr<std::string> StoreCase(const CheckOrigin& origin, const core::Request& request,
                                        v1::VerifyOpResponse reply);

  // Returns the result of the check that was stored as `entry`.
  absl::StatusOr<Result> LoadResult(const StoreEntry& entry) const;

 private:
  StoreDirectory directory_;
  std::mutex mutex_;
  std::string list_url_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_STORE_FAILURE_STORE_H_
