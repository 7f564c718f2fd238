#include <memory>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "client/cli/flags/commands.h"
#include "client/cli/model/model.h"
#include "client/cli/predict/predict.h"
#include "client/cli/search/search.h"
#include "client/cli/session.h"

namespace verifyop::cli {
namespace {

constexpr const char* kModelFooter =
    R"(TENSORS is a directory, a .npz or .safetensors file, or one [NAME=]TENSOR as in `check`.
File and archive member names are matched to the model's tensor names; all punctuation is
equivalent. A standalone file that matches no tensor name is the next input or output.

COMMAND receives a directory as its last argument, or as "$1", as in `sweep`. It runs model.onnx or
model.tflite on input_N.npy, and overwrites actual_N.npy. It exits with 0 when done, 77 to decline
the submodel, and 125 to stop the search.

Examples:
  verifyop model net.onnx --input x.npy --run './run_onnxruntime CoreML' --precision f16
  verifyop model net.onnx dumps/ --report report.html
  verifyop model net.onnx --input x.npy --actual y.raw --expect from_pytorch.npy
  verifyop model net.onnx --input x.npy --simulate f16

Exit status: 0 every node matches, 1 some node does not or was not checked, or the conversion is
wrong, 2 something could not be read or sent.)";

void AddModelFlags(CLI::App& command, ModelFlags& model) {
  const auto add_tensors = [&](const char* name, std::vector<std::string>& list, const char* help) {
    command
        .add_option_function<std::vector<std::string>>(
            name,
            [&](const auto& values) { list.insert(list.end(), values.begin(), values.end()); },
            help)
        ->type_name("TENSORS")
        ->allow_extra_args(name[0] != '-');
  };
  command.add_option("MODEL", model.model, "An .onnx or .tflite file, or an .mlpackage")
      ->type_name("")
      ->required();
  add_tensors("DUMPS", model.dumps, "The device's tensor dumps, with or without the inputs");
  add_tensors("--input", model.inputs, "The model's inputs");
  add_tensors("--actual", model.dumps, "Additional device dumps");
  add_tensors("--expect", model.expected,
              "The source framework's outputs, to judge the conversion");
  command.add_flag("--channels-last", model.channels_last,
                   "The inputs and dumps have their channels last, as Qualcomm's tools write them");
  CLI::Option* run =
      command
          .add_option("--run", model.run_command,
                      "Runs a model on the device; searches without dumps")
          ->type_name("COMMAND")
          ->check(CLI::Validator(
              [](const std::string& text) { return text.empty() ? "is empty" : ""; }, ""))
          ->excludes("DUMPS", "--actual");
  AddRunTimeoutFlag(command, model.run_timeout_seconds)->needs(run);
  AddRunFlags(command, model);
  command.option_defaults()->group("Reports");
  command.add_flag("--json", model.json, "Print one line of JSON");
  command.add_option("--save-json", model.json_path, "Write that JSON to a file")
      ->type_name("FILE");
  command
      .add_option("--report,--html", model.report, "Write an HTML report of error by node depth")
      ->type_name("FILE.html");
  AddGateFlags(command, model.gate);
  AddBaselineFlag(command, model.gate);
  command
      .add_option("--save-failures", model.save_failures,
                  "Save the first wrong node; --run saves each, by default in verifyop-failures")
      ->type_name("DIR")
      ->envname("VERIFYOP_SAVE_DIR");
}

absl::StatusOr<int> ConnectAndRunModel(const ModelFlags& flags, const ClientOptions& connection) {
  ABSL_ASSIGN_OR_RETURN(const Session session, OpenSession(connection));
  if (flags.simulate.precision) return RunPrediction(flags, session.client);
  if (!flags.run_command.empty()) return RunModelSearch(flags, session.client);
  return RunModel(flags, session.client);
}

}  // namespace

Command AddModelCommand(CLI::App& app, ClientOptions& connection) {
  const auto flags = std::make_shared<ModelFlags>();
  CLI::App& command = *app.add_subcommand("model", "Find the first wrong node of a model");
  AddModelFlags(command, *flags);
  AddOverrideFlags(command, *flags, "How to judge and label each node");
  AddSimulateFlags(command, flags->simulate);
  AddConnectionFlags(command, connection);
  command.footer(kModelFooter);
  return {command,
          [=](const ClientOptions& options) { return ConnectAndRunModel(*flags, options); }};
}

Command AddExposeCommand(CLI::App& app, ClientOptions& connection) {
  const auto flags = std::make_shared<ExposeFlags>();
  CLI::App& command =
      *app.add_subcommand("expose", "Copy a model, with its intermediates as outputs");
  command.add_option("MODEL", flags->model, "An .onnx or .tflite file")->type_name("")->required();
  command.add_option("COPY", flags->output_path, "The file to write")->type_name("")->required();
  command.add_option("--only", flags->only, "An operator, node or tensor; shell wildcards work")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  AddConnectionFlags(command, connection);
  return {command, [flags](const ClientOptions& options) { return RunExpose(*flags, options); }};
}

}  // namespace verifyop::cli
