#include "tests/support/process.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <utility>

namespace verifyop::test {

TempDirectory::TempDirectory() {
  std::string pattern = std::filesystem::temp_directory_path() / "verifyop-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  path_ = pattern;
}

TempDirectory::~TempDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDirectory::WriteFile(std::string_view name, std::string_view text) const {
  std::ofstream(GetPath(name), std::ios::binary) << text;
  return GetPath(name);
}

std::string TempDirectory::ReadFile(std::string_view name) const {
  std::ostringstream text;
  text << std::ifstream(GetPath(name), std::ios::binary).rdbuf();
  return text.str();
}

Process::Process(const std::vector<std::string>& arguments) {
  auto started = Subprocess::Start(arguments, {.stderr_path = directory_.GetPath("stderr")});
  if (!started.ok()) throw std::runtime_error(started.status().ToString());
  subprocess_ = *std::move(started);
}

bool WaitUntil(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

}  // namespace verifyop::test
