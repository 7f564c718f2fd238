#include <memory>

#include "client/cli/check.h"
#include "client/cli/flags/commands.h"

namespace verifyop::cli {
namespace {

constexpr const char* kCheckFooter =
    R"(A TENSOR is FILE[:NAME][:DTYPE][:SHAPE], "none" to skip one, or shape:SHAPE for an output
whose values are unknown. Files are .npy, .npz, .pb, .safetensors, .raw, .bin or text.

Examples:
  verifyop check cases/ --report report.html
  verifyop check conv.onnx --input x.npy --actual y.raw
  verifyop check --dialect torch --op conv2d --attr stride=2 \
      --input x.raw:f32:1x3x8x8 --input weights.npz:w --actual dump.txt

Exit status: 0 all match, 1 some verdict is not MATCH, 2 some case could not be checked.)";

void AddSingleCaseFlags(CLI::App& command, files::CaseFlags& flags) {
  command.option_defaults()->group("A case from flags");
  CLI::Option* op =
      command.add_option("--op", flags.op, "Operator name in the dialect")->type_name("NAME");
  flags.dialect = "onnx";
  command.add_option("--dialect", flags.dialect, "Default: onnx. `verifyop ops` lists them")
      ->type_name("NAME")
      ->needs(op);
  command.add_option("--opset", flags.opset, "ONNX opset; default: the newest")->needs(op);
  command.add_option("--attr", flags.attributes, "One attribute")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false)
      ->needs(op);
  command
      .add_option("--attributes", flags.attributes_file,
                  "JSON or a Python dict, such as Keras's get_config()")
      ->type_name("FILE")
      ->needs(op);
  command.add_option("--input", flags.inputs, "The next input")
      ->type_name("TENSOR")
      ->allow_extra_args(false);
  command.add_option("--actual", flags.actual, "The device's next output")
      ->type_name("TENSOR")
      ->allow_extra_args(false);
}

void AddReportFlags(CLI::App& command, CheckFlags& flags) {
  command.option_defaults()->group("Reports");
  command.add_flag("--json", flags.json, "Print one JSON line per case");
  command.add_option("--report", flags.report, "Write an HTML report with findings and plots")
      ->type_name("FILE.html");
  AddGateFlags(command, flags.gate);
  command
      .add_option("--save-failures", flags.save_failures, "Save each failing case for a bug report")
      ->type_name("DIR")
      ->envname("VERIFYOP_SAVE_DIR");
  command.add_option("--save-reference", flags.save_reference, "Write the references as .npy")
      ->type_name("DIR");
}

}  // namespace

Command AddCheckCommand(CLI::App& app, ClientOptions& connection) {
  const auto flags = std::make_shared<CheckFlags>();
  CLI::App& command = *app.add_subcommand("check", "Judge a device's outputs");
  command
      .add_option("CASE", flags->cases,
                  "A case directory, an ONNX test directory, a tree of them, or a one-node .onnx")
      ->type_name("");
  AddRunFlags(command, *flags);
  AddReportFlags(command, *flags);
  AddSingleCaseFlags(command, flags->case_flags);
  AddOverrideFlags(command, *flags, "Overrides for every case");
  AddConnectionFlags(command, connection);
  command.footer(kCheckFooter);
  return {command, [flags](const ClientOptions& options) { return RunCheck(*flags, options); }};
}

}  // namespace verifyop::cli
