// ONNX's recurrent layers and Fourier transforms.

#include <string>

#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"

namespace verifyop::core::sweep {
namespace {

void GenerateOnnxRecurrentLayer(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t gate_count = builder.MatchesOp("lstm") ? 4 : builder.MatchesOp("gru") ? 3 : 1;
  const int64_t direction_count = builder.ChooseEnum("direction") == "bidirectional" ? 2 : 1;
  const bool is_batch_first = builder.ChooseFlag("layout");
  const int64_t step_count = chooser.ChooseSize("steps", 6);
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t features = chooser.ChooseSize("features", 6);
  const int64_t hidden = chooser.ChooseSize("hidden_size", 6);
  const auto with_batch = [&](int64_t other, int64_t last) {
    return is_batch_first ? Shape{batch, other, last} : Shape{other, batch, last};
  };
  builder.AddRuntimeInput(0, with_batch(step_count, features));
  builder.AddConstantInput("W", {direction_count, gate_count * hidden, features});
  builder.AddConstantInput("R", {direction_count, gate_count * hidden, hidden},
                           FillKind::kRecurrentWeights);
  builder.MaybeAddConstantInput("B", {direction_count, 2 * gate_count * hidden});
  builder.MaybeAddConstantInput("initial_h", with_batch(direction_count, hidden));
  builder.MaybeAddConstantInput("initial_c", with_batch(direction_count, hidden));
  builder.MaybeAddConstantInput("P", {direction_count, 3 * hidden});
  builder.SetArgument("hidden_size", hidden);
  builder.KeepDefaults("activation_alpha activation_beta");
  constexpr int64_t kMaxListedBatch = 512;
  if (batch > kMaxListedBatch || !chooser.ChooseBool("with sequence_lens")) return;
  Ints lengths(batch);
  for (int64_t i = 0; i < batch; ++i) lengths[i] = step_count - (i + 1) % step_count;
  builder.SetArgument("sequence_lens", lengths);
  builder.operands()[*builder.FindInput("sequence_lens")].dtype = DType::kI32;
}

void GenerateOnnxDft(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape shape = builder.ChooseShape(2, 3);
  const bool inverse = builder.ChooseFlag("inverse");
  const bool is_complex = builder.ChooseFlag("onesided") ? inverse : chooser.ChooseBool("complex");
  builder.AddRuntimeInput(0, Concat(shape, {is_complex ? 2 : 1}));
  builder.SetArgument("axis", chooser.ChooseCount("axis", 1, std::ssize(shape) - 1));
  if (chooser.ChooseBool("with dft_length"))
    builder.SetArgument("dft_length", chooser.ChooseSize("dft_length", 16));
}

void GenerateOnnxStft(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t length = chooser.ChooseSize("frame_length", 16);
  const int64_t step = chooser.ChooseCount("frame_step", 1, 5);
  const int64_t sample_count = length + (chooser.ChooseSize("frames", 5) - 1) * step +
                               chooser.ChooseCount("samples after the last frame", 0, step - 1);
  const bool is_complex = !builder.ChooseFlag("onesided") && chooser.ChooseBool("complex");
  builder.AddRuntimeInput(0,
                          {chooser.ChooseBiasedSize("batch", 3), sample_count, is_complex ? 2 : 1});
  builder.SetArgument("frame_step", step);
  builder.SetArgument("frame_length", length);
  builder.MaybeAddConstantInput("window", {length});
}

// Small keys and rates keep the delta rule stable, and the decay stays near 1.
void GenerateOnnxLinearAttention(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 2);
  const int64_t length = chooser.ChooseCount("tokens", 1, 9);
  const int64_t heads = chooser.ChooseSize("heads", 3);
  const int64_t query_heads = heads * chooser.ChooseCount("query heads per head", 1, 3);
  const int64_t key_size = chooser.ChooseSize("key size", 6);
  const int64_t value_size = chooser.ChooseSize("value size", 6);
  const std::string rule = builder.ChooseEnum("update_rule");
  builder.AddRuntimeInput("query", {batch, length, query_heads * key_size});
  builder.AddRuntimeInput("key", {batch, length, heads * key_size}, FillKind::kRecurrentWeights);
  builder.AddRuntimeInput("value", {batch, length, heads * value_size});
  builder.MaybeAddConstantInput("past_state", {batch, heads, key_size, value_size});
  if (rule.contains("gated"))
    builder.AddRuntimeInput("decay", {batch, length, heads}, FillKind::kRecurrentWeights);
  if (rule.contains("delta"))
    builder.AddRuntimeInput("beta", {batch, length, heads}, FillKind::kRecurrentWeights);
  builder.SetArgument("q_num_heads", query_heads);
  builder.SetArgument("kv_num_heads", heads);
}

}  // namespace

CaseGenerators GetOnnxSequenceGenerators() {
  return {
      {"onnx/lstm onnx/gru onnx/rnn", GenerateOnnxRecurrentLayer},
      {"onnx/linearattention", GenerateOnnxLinearAttention},
      {"onnx/dft", GenerateOnnxDft},
      {"onnx/stft", GenerateOnnxStft},
  };
}

}  // namespace verifyop::core::sweep
