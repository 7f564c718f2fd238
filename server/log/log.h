// The server's log: one JSON object per line, on stderr. Tensor values must never be logged.

#ifndef VERIFYOP_SERVER_LOG_LOG_H_
#define VERIFYOP_SERVER_LOG_LOG_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace verifyop::server {

enum class LogLevel : uint8_t { kInfo, kWarning, kError };

using LogFields = std::vector<std::pair<std::string, std::variant<std::string, double>>>;

// Sets the minimum log level, and redirects gRPC's log messages to this log. Call it once, before
// any thread starts.
void InitLogging(LogLevel min_level);

// Thread-safe. Omits fields whose value is an empty string.
void Log(LogLevel level, std::string_view event, const LogFields& fields = {});

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_LOG_LOG_H_
