// Separates a log line's message from the prefix that logcat, NSLog, glog or a similar logger adds.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_LOG_PREFIX_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_LOG_PREFIX_H_

#include <string>
#include <string_view>

namespace verifyop::files {

struct LogLine {
  bool has_prefix = false;
  // The letters of the prefix. They are equal for lines with the same tag, process or source file.
  std::string source;
  std::string_view message;
};

LogLine SplitLogPrefix(std::string_view line);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_LOG_PREFIX_H_
