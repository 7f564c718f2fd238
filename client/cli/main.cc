// The verifyop command.

#include <cstdio>
#include <exception>

#include "client/cli/flags/command_line.h"
#include "client/report/outcome.h"

int main(int argc, char** argv) {
  absl::StatusOr<int> status;
  try {
    status = verifyop::cli::RunCommandLine(argc, argv);
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  if (status.ok() && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)) {
    status = absl::UnknownError("cannot write to standard output");
  }
  if (status.ok()) return *status;
  std::fprintf(stderr, "verifyop: %s\n", verifyop::ToPrintable(status.status().message()).c_str());
  return verifyop::cli::kExitError;
}
