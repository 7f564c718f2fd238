// Child processes, temporary directories and polling. Failures throw, which fails the test.

#ifndef VERIFYOP_TESTS_SUPPORT_PROCESS_H_
#define VERIFYOP_TESTS_SUPPORT_PROCESS_H_

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/subprocess.h"

namespace verifyop::test {

// The destructor removes the directory and its contents.
class TempDirectory {
 public:
  TempDirectory();
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;
  ~TempDirectory();

  std::string GetPath(std::string_view name) const { return path_ / name; }
  // Returns the file's path.
  std::string WriteFile(std::string_view name, std::string_view text) const;
  std::string ReadFile(std::string_view name) const;

 private:
  std::filesystem::path path_;
};

// A Subprocess whose stderr is captured.
class Process {
 public:
  explicit Process(const std::vector<std::string>& arguments);

  Subprocess* operator->() { return subprocess_.get(); }
  // Returns what the process has written to stderr so far.
  std::string ReadStderr() const { return directory_.ReadFile("stderr"); }

 private:
  TempDirectory directory_;
  std::unique_ptr<Subprocess> subprocess_;
};

// Polls `condition`, and returns whether it became true within 60 seconds.
[[nodiscard]] bool WaitUntil(const std::function<bool()>& condition);

}  // namespace verifyop::test

#endif  // VERIFYOP_TESTS_SUPPORT_PROCESS_H_
