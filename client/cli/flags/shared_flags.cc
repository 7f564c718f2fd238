#include <map>
#include <string>
#include <vector>

#include "client/cli/cases/case_file.h"
#include "client/cli/flags/commands.h"
#include "client/report/outcome.h"

namespace verifyop::cli {

void AddConnectionFlags(CLI::App& command, ClientOptions& options) {
  command.option_defaults()->group(
      "Server (the token comes from VERIFYOP_TOKEN or VERIFYOP_TOKEN_FILE)");
  command.add_option("--server", options.server, "Server address; default: start a private server")
      ->type_name("HOST:PORT")
      ->envname("VERIFYOP_SERVER");
  command.add_option("--ca", options.ca_file, "Use TLS, and trust this CA certificate")
      ->type_name("FILE")
      ->envname("VERIFYOP_CA");
  command.add_option("--cert", options.cert_file, "Client certificate")
      ->type_name("FILE")
      ->envname("VERIFYOP_CERT");
  command.add_option("--key", options.key_file, "Client private key")
      ->type_name("FILE")
      ->envname("VERIFYOP_KEY");
  command.add_option("--timeout", options.timeout_seconds, "Timeout per case")
      ->type_name("SECONDS")
      ->envname("VERIFYOP_TIMEOUT");
}

void AddRunFlags(CLI::App& command, RunFlags& flags) {
  static const std::map<std::string, Purpose> kPurposes = {{"test", Purpose::kTest},
                                                           {"sweep", Purpose::kSweep},
                                                           {"replay", Purpose::kReplay},
                                                           {"demo", Purpose::kDemo}};
  command.add_option("-j,--jobs", flags.jobs, "Concurrent checks; default: 4")
      ->check(CLI::Range(1, 256));
  command
      .add_option_function<std::string>(
          "--purpose", [&](const std::string& name) { flags.purpose = kPurposes.at(name); },
          "Metrics label; only test triggers alerts")
      ->check(CLI::IsMember(kPurposes));
}

Precision ParsePrecisionFlag(const std::string& name) {
  const absl::StatusOr<Precision> parsed = files::ParsePrecision(name);
  if (!parsed.ok()) throw CLI::ValidationError(ToPrintable(parsed.status().message()));
  return *parsed;
}

CLI::Option* AddRunTimeoutFlag(CLI::App& command, double& seconds) {
  return command
      .add_option("--run-timeout", seconds, "Timeout per run, reported as a hang; default: 60")
      ->type_name("SECONDS")
      ->check(CLI::PositiveNumber.description(""));
}

void AddPrecisionFlag(CLI::App& command, Precision& precision) {
  const auto set = [&](const std::string& name) { precision = ParsePrecisionFlag(name); };
  command
      .add_option_function<std::string>("--precision", set,
                                        "f64, f32, tf32, f16_acc32, f16 or bf16")
      ->type_name("NAME");
}

void AddApproximationFlag(CLI::App& command, ApproximationSet& approximations) {
  const auto set = [&](const std::vector<std::string>& names) {
    const absl::StatusOr<ApproximationSet> parsed = files::ParseApproximations(names);
    if (!parsed.ok()) throw CLI::ValidationError(ToPrintable(parsed.status().message()));
    approximations = *parsed;
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--approximations", set, "Any of winograd, table_activations, polynomial_exp")
      ->type_name("NAME,...")
      ->delimiter(',')
      ->allow_extra_args(false);
}

void AddDeviceFlags(CLI::App& command, Device& device) {
  command.add_option("--device", device.model, "Labels for reports and metrics")
      ->type_name("MODEL");
  command.add_option("--os-version", device.os_version);
  command.add_option("--runtime", device.runtime);
  command.add_option("--runtime-version", device.runtime_version);
  command.add_option("--backend", device.backend);
}

void AddOverrideFlags(CLI::App& command, RunFlags& flags, const char* group) {
  command.option_defaults()->group(group);
  AddPrecisionFlag(command, flags.precision);
  AddApproximationFlag(command, flags.approximations);
  command.add_option("--atol", flags.atol, "Judge by atol + rtol * |reference|");
  command.add_option("--rtol", flags.rtol);
  AddDeviceFlags(command, flags.device);
}

void AddGateFlags(CLI::App& command, GateFlags& flags) {
  command.add_option("--junit", flags.junit_path, "Write JUnit XML")->type_name("FILE.xml");
  command
      .add_option("--known", flags.known_failures_path,
                  "Accepted failures, which do not fail the run")
      ->type_name("FILE.json");
}

void AddBaselineFlag(CLI::App& command, GateFlags& flags) {
  command
      .add_option("--baseline", flags.baseline_path,
                  "An earlier run's --json; fail on what is new or less accurate")
      ->type_name("FILE.json")
      ->check(CLI::ExistingPath.description(""));
}

}  // namespace verifyop::cli
