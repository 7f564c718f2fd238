#include <memory>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/flags/commands.h"
#include "client/cli/model_sweep/model_templates.h"
#include "client/cli/session.h"
#include "client/cli/sweep/sweep.h"
#include "client/cli/tensor_files/tensor_file.h"

namespace verifyop::cli {
namespace {

constexpr const char* kSweepFooter =
    R"(COMMAND receives a case directory as its last argument, or as "$1". It reads case.json and
input_N.npy, or model.onnx, and overwrites actual_N.npy. It exits with 0 when done, 77 to decline
the case, and 125 to stop the sweep. Any other exit is a crash, which is shrunk like a wrong output.

Examples:
  verifyop sweep ConvTranspose --run './run_onnxruntime CoreML' --precision f16 --dtype f32
  verifyop sweep --dialect ggml --run './run_ggml MTL0'
  verifyop sweep --model net.onnx --input x.npy --run ./run_onnxruntime --baseline before.json

Exit status: 0 nothing failed, 1 something did, 2 the sweep stopped, or judged no case at all or
none of a named operator or of a model's node.)";

void AddCaseFlags(CLI::App& command, SweepOptions& options) {
  command.option_defaults()->group("Cases");
  options.dialect = "onnx";
  command.add_option("--dialect", options.dialect, "Default: onnx. `verifyop ops` lists them")
      ->type_name("NAME");
  command
      .add_option("--cases", options.cases,
                  "Per operator (200 if named, else 25), or per node of --model (3)")
      ->check(CLI::PositiveNumber.description(""));
  command.add_option("--seed", options.seed, "Random seed; default: 0");
  command.add_option("--opset", options.opset,
                     "ONNX opset; default: 21, or the first with the operator");
  AddPrecisionFlag(command, options.precision);
  AddApproximationFlag(command, options.approximations);
  const auto set_dtype = [&](const std::string& name) {
    options.dtype = files::ParseDTypeName(name);
    if (!options.dtype)
      throw CLI::ValidationError("--dtype takes a dtype such as f16, i8 or f8e4m3fn");
  };
  command
      .add_option_function<std::string>(
          "--dtype", set_dtype,
          "Tensor dtype (i8: tflite; i4, f8e5m2...: onnx); default: the precision's")
      ->type_name("NAME");
}

void AddTemplateFlags(CLI::App& command, ModelFlags& model) {
  CLI::Option* model_option =
      command
          .add_option("--model", model.model,
                      "Take the operators, shapes and attributes from this model")
          ->type_name("FILE")
          ->check(CLI::ExistingPath.description(""))
          ->excludes("--dialect", "--opset", "--dtype");
  command.add_option("--input", model.inputs, "The model's inputs, as in `model`")
      ->type_name("TENSORS")
      ->allow_extra_args(false)
      ->needs(model_option);
  command.add_option("--given", model.dumps, "Outputs of its random or unsupported nodes")
      ->type_name("TENSORS")
      ->allow_extra_args(false)
      ->needs(model_option);
}

absl::StatusOr<int> ConnectAndRunSweep(SweepFlags flags, const ModelFlags& model,
                                       const ClientOptions& connection) {
  ABSL_ASSIGN_OR_RETURN(const Session session, OpenSession(connection));
  if (!model.model.empty()) {
    ABSL_ASSIGN_OR_RETURN(flags, AddModelTemplates(std::move(flags), model, session.client));
  }
  return RunSweep(flags, session.client);
}

}  // namespace

Command AddSweepCommand(CLI::App& app, ClientOptions& connection) {
  const auto flags = std::make_shared<SweepFlags>();
  CLI::App& command = *app.add_subcommand("sweep", "Search a back end for faults, and shrink them");
  command.add_option("OP,--op", flags->options.ops, "Operators to sweep; default: all")
      ->type_name("")
      ->delimiter(',');
  command.add_option("--run", flags->command, "Runs one case on the device")
      ->type_name("COMMAND")
      ->required();
  AddRunTimeoutFlag(command, flags->run_timeout_seconds);
  AddCaseFlags(command, flags->options);
  const auto model = std::make_shared<ModelFlags>();
  AddTemplateFlags(command, *model);
  command.option_defaults()->group("Reports");
  command.add_flag("--json", flags->json, "Print one JSON line per operator");
  AddGateFlags(command, flags->gate);
  AddBaselineFlag(command, flags->gate);
  command
      .add_option("--save-failures", flags->options.save_dir,
                  "Output directory; default: verifyop-failures")
      ->type_name("DIR")
      ->envname("VERIFYOP_SAVE_DIR");
  AddDeviceFlags(command, flags->options.device);
  AddConnectionFlags(command, connection);
  command.footer(kSweepFooter);
  return {command, [=](const ClientOptions& options) {
            return ConnectAndRunSweep(*flags, *model, options);
          }};
}

}  // namespace verifyop::cli
