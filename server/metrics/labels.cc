#include "server/metrics/labels.h"

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"

namespace verifyop::server {
namespace {

// An upper bound on the rest of a line: the metric's name, the `boot` and `le` labels, the value.
constexpr size_t kLineOverheadBytes = 72;

// Returns `labels` as text that is as long as in a scrape, and differs for different labels.
std::string FormatLabels(const Labels& labels) {
  std::string text;
  for (const auto& [name, value] : labels) {
    absl::StrAppend(&text, name, "=\"");
    for (const char character : value) {
      if (character == '"' || character == '\\' || character == '\n') text += '\\';
      text += character;
    }
    text += "\",";
  }
  return text;
}

std::string FormatLabelSet(const SeriesLabels& series) {
  return FormatLabels(series.device) + FormatLabels(series.op);
}

void ReplaceWithOverflowValue(Labels& labels) {
  std::ranges::fill(labels | std::views::values, LabelLimiter::kOverflowValue);
}

Labels MergeLabels(SeriesLabels series) {
  series.device.merge(series.op);
  series.device.merge(series.result);
  return std::move(series.device);
}

size_t GetPoolBytes(const LabelLimits& limits, double fraction) {
  return static_cast<size_t>(fraction * static_cast<double>(limits.max_scrape_bytes));
}

}  // namespace

std::string TruncateUtf8(std::string_view text, size_t max_bytes) {
  const auto is_continuation_byte = [&](size_t i) {
    return (static_cast<uint8_t>(text[i]) & 0xC0U) == 0x80;
  };
  while (max_bytes > 0 && max_bytes < text.size() && is_continuation_byte(max_bytes)) --max_bytes;
  return std::string(text.substr(0, max_bytes));
}

LabelLimiter::LabelLimiter(const LabelLimits& limits, const PoolFractions& fractions,
                           size_t line_count)
    : limits_(limits),
      line_count_(line_count),
      priority_pool_{GetPoolBytes(limits, fractions.priority)},
      detail_pool_{GetPoolBytes(limits, fractions.detail)},
      summary_pool_{GetPoolBytes(limits, fractions.summary)} {}

Labels LabelLimiter::LimitLabels(SeriesLabels series, bool has_priority) {
  for (auto& [name, value] : series.device) {
    if (value.size() > kMaxValueBytes) value = TruncateUtf8(value, kMaxValueBytes);
  }
  const std::scoped_lock lock(mutex_);
  has_priority = has_priority || (!priority_pool_.results_by_set.empty() &&
                                  priority_pool_.results_by_set.contains(FormatLabelSet(series)));
  LimitValues(series.device, has_priority ? priority_values_ : other_values_);
  if (!(has_priority && TryInsert(series, priority_pool_)) && !TryInsert(series, detail_pool_)) {
    ReplaceWithOverflowValue(series.op);
    if (!TryInsert(series, summary_pool_)) ReplaceWithOverflowValue(series.device);
  }
  return MergeLabels(std::move(series));
}

void LabelLimiter::LimitValues(Labels& device, ValuesByLabel& known_values) const {
  for (auto& [name, value] : device) {
    std::set<std::string>& values = known_values[name];
    if (values.size() < limits_.max_values) values.insert(value);
    if (!values.contains(value)) value = kOverflowValue;
  }
}

bool LabelLimiter::TryInsert(const SeriesLabels& series, Pool& pool) const {
  const std::string set_text = FormatLabelSet(series);
  std::string result_text = FormatLabels(series.result);
  const auto found = pool.results_by_set.find(set_text);
  const bool is_new_set = found == pool.results_by_set.end();
  if (!is_new_set && std::ranges::contains(found->second, result_text)) return true;
  const size_t bytes = line_count_ * (set_text.size() + result_text.size() + kLineOverheadBytes);
  if (bytes > pool.remaining_bytes ||
      (is_new_set && pool.results_by_set.size() >= limits_.max_sets))
    return false;
  pool.remaining_bytes -= bytes;
  pool.results_by_set[set_text].push_back(std::move(result_text));
  return true;
}

}  // namespace verifyop::server
