// Bounds the cardinality and size of the metric series that clients can create.

#ifndef VERIFYOP_SERVER_METRICS_LABELS_H_
#define VERIFYOP_SERVER_METRICS_LABELS_H_

#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace verifyop::server {

using Labels = std::map<std::string, std::string>;

// Returns at most `max_bytes` of `text`, truncated at a UTF-8 character boundary.
std::string TruncateUtf8(std::string_view text, size_t max_bytes);

struct LabelLimits {
  size_t max_values = 1000;  // Distinct values per device label, for each priority.
  size_t max_sets = 10000;   // Distinct combinations of values, in each pool.
  size_t max_scrape_bytes = 10'000'000;
};

// The labels of one series.
struct SeriesLabels {
  Labels device;  // Client-supplied strings.
  Labels op;      // From fixed lists, as are the rest.
  Labels result;  // Never replaced, and not part of a label set.
};

// Assigns each series to the first of three pools that has capacity:
//   priority  keeps all labels, for a series that has priority or whose label set once had it;
//   detail    keeps all labels;
//   summary   keeps the device labels.
// If none has, only the result labels are kept. Thread-safe.
class LabelLimiter {
 public:
  static constexpr std::string_view kOverflowValue = "(other)";
  static constexpr size_t kMaxValueBytes = 80;

  // Each pool's fraction of `LabelLimits::max_scrape_bytes`.
  struct PoolFractions {
    double priority;
    double detail;
    double summary;
  };

  // Each series takes `line_count` lines of a scrape.
  LabelLimiter(const LabelLimits& limits, const PoolFractions& fractions, size_t line_count);

  // Returns the union of `series`' labels, with `kOverflowValue` for those that exceed a limit.
  Labels LimitLabels(SeriesLabels series, bool has_priority);

 private:
  struct Pool {
    size_t remaining_bytes;
    // The text of each label set, and of the result labels of each of its series.
    std::unordered_map<std::string, std::vector<std::string>> results_by_set;
  };
  using ValuesByLabel = std::map<std::string, std::set<std::string>>;

  void LimitValues(Labels& device, ValuesByLabel& known_values) const;
  // Returns whether `pool` contains `series`, after inserting it if there is capacity.
  bool TryInsert(const SeriesLabels& series, Pool& pool) const;

  const LabelLimits limits_;
  const size_t line_count_;
  std::mutex mutex_;
  ValuesByLabel priority_values_;
  ValuesByLabel other_values_;
  Pool priority_pool_;
  Pool detail_pool_;
  Pool summary_pool_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_METRICS_LABELS_H_
