#include <string>

#include "client/cli/flags/commands.h"

namespace verifyop::cli {

void AddSimulateFlags(CLI::App& command, SimulateFlags& flags) {
  command.option_defaults()->group("Predict the error, with no device");
  const auto set_precision = [&](const std::string& name) {
    flags.precision = ParsePrecisionFlag(name);
    if (flags.precision == Precision::kOfTensors)
      throw CLI::ValidationError("--simulate takes a precision, such as f16");
  };
  CLI::Option* simulate =
      command
          .add_option_function<std::string>("--simulate", set_precision,
                                            "Simulate every node in this precision")
          ->type_name("PRECISION")
          ->excludes("--run", "--precision", "--expect", "--known", "--baseline", "--atol",
                     "--rtol");
  command
      .add_option("--error-goal", flags.error_goal,
                  "Largest acceptable relative RMS error; default: 0.01")
      ->type_name("FRACTION")
      ->check(CLI::Range(1e-5, 1.0).description(""))
      ->needs(simulate);
  command
      .add_option("--keep-f32", flags.f32_patterns,
                  "An operator or node that stays in f32; shell wildcards work")
      ->type_name("PATTERN")
      ->allow_extra_args(false)
      ->needs(simulate);
}

}  // namespace verifyop::cli
