#include "server/log/log.h"

#include <array>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_entry.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace verifyop::server {
namespace {

LogLevel min_log_level = LogLevel::kInfo;

class LibraryLogSink final : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    if (entry.log_severity() < absl::LogSeverity::kWarning) return;
    const bool error = entry.log_severity() >= absl::LogSeverity::kError;
    Log(error ? LogLevel::kError : LogLevel::kWarning, "library",
        {{"message", std::string(entry.text_message())}});
  }
};

}  // namespace

void InitLogging(LogLevel min_level) {
  min_log_level = min_level;
  static absl::NoDestructor<LibraryLogSink> sink;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(sink.get());
}

void Log(LogLevel level, std::string_view event, const LogFields& fields) {
  if (level < min_log_level) return;
  using Json = nlohmann::ordered_json;
  constexpr std::array kLevelNames = {"info", "warning", "error"};
  Json line;
  line["time"] = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  line["level"] = kLevelNames[std::to_underlying(level)];
  line["event"] = event;
  for (const auto& [name, value] : fields) {
    const auto* text = std::get_if<std::string>(&value);
    if (text == nullptr) {
      line[name] = std::get<double>(value);
    } else if (!text->empty()) {
      line[name] = *text;
    }
  }
  const std::string text = line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace verifyop::server
