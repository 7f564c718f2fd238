#include "client/cli/flags/command_line.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/flags/commands.h"
#include "client/cli/reports/ops_table.h"
#include "client/cli/reports/report_file.h"
#include "client/cli/session.h"
#include "client/cli/tensor_files/bytes.h"

namespace verifyop::cli {
namespace {

absl::StatusOr<int> RunOps(const std::string& dialect, bool markdown,
                           const ClientOptions& connection) {
  ABSL_ASSIGN_OR_RETURN(const Session session, OpenSession(connection));
  const OpList list = session.client.ListOps(dialect);
  if (!list.error.empty()) return absl::UnknownError(list.error);
  std::fputs((markdown ? FormatOpsAsMarkdown(list.ops) : FormatOpsAsText(list.ops)).c_str(),
             stdout);
  return 0;
}

Command AddOpsCommand(CLI::App& app, ClientOptions& connection) {
  const auto dialect = std::make_shared<std::string>();
  CLI::App& command = *app.add_subcommand("ops", "List dialects, operators and attributes");
  command.add_option("DIALECT", *dialect, "List only this dialect")->type_name("");
  const CLI::Option* markdown = command.add_flag("--markdown", "Print Markdown tables");
  AddConnectionFlags(command, connection);
  return {command, [=](const ClientOptions& options) {
            return RunOps(*dialect, markdown->as<bool>(), options);
          }};
}

// Reads the flags' raw values, which are set even if another flag is invalid.
absl::Status ReserveReportFiles(const CLI::App& app) {
  absl::Status status;
  for (const CLI::App* command : app.get_subcommands()) {
    for (const auto& [flag, format] :
         {std::pair{"--junit", ReportFormat::kJunit}, {"--report", ReportFormat::kHtml}}) {
      const CLI::Option* option = command->get_option_no_throw(flag);
      if (option == nullptr) continue;
      for (const std::string& path : option->results()) {
        if (!path.empty())
          status.Update(files::AnnotateStatus(flag, ReserveReportFile(path, format)));
      }
    }
  }
  return status;
}

}  // namespace

absl::StatusOr<int> RunCommandLine(int argc, char** argv) {
  CLI::App app("Tells whether a device computed a neural-network operator correctly.", "verifyop");
  app.set_version_flag("--version", "verifyop " VERIFYOP_VERSION);
  app.require_subcommand(1);
  app.get_formatter()->enable_footer_formatting(false);
  ClientOptions connection;
  const std::array commands = {AddCheckCommand(app, connection), AddSweepCommand(app, connection),
                               AddModelCommand(app, connection), AddExposeCommand(app, connection),
                               AddOpsCommand(app, connection)};
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) == 0) return 0;
    ReserveReportFiles(app).IgnoreError();
    return kExitError;
  }
  ABSL_RETURN_IF_ERROR(ReserveReportFiles(app));
  // Disable the client library's saving: the commands save failures themselves, with references.
  unsetenv("VERIFYOP_SAVE_DIR");  // NOLINT(concurrency-mt-unsafe): no other thread exists yet.
  return std::ranges::find_if(commands,
                              [](const Command& command) { return command.parser.parsed(); })
      ->run(connection);
}

}  // namespace verifyop::cli
