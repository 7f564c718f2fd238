// Runs a GGUF model in llama.cpp on a prompt and one generated token, and records every node.
//
//   record_llama MODEL PROMPT DIRECTORY [CACHE_TYPE]
//
// With CACHE_TYPE, such as f16 or q8_0, it uses flash attention on a KV cache of that type.

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "graph_recorder.h"
#include "llama-cpp.h"

namespace {

std::optional<ggml_type> ParseCacheType(std::string_view name) {
  for (const ggml_type type :
       {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0,
        GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_IQ4_NL}) {
    if (name == ggml_type_name(type)) return type;
  }
  return std::nullopt;
}

std::vector<llama_token> Tokenize(const llama_model& model, std::string_view text) {
  const auto tokenize = [&](std::vector<llama_token>& tokens) {
    return llama_tokenize(llama_model_get_vocab(&model), text.data(), static_cast<int>(text.size()),
                          tokens.data(), static_cast<int>(tokens.size()), /*add_special=*/true,
                          /*parse_special=*/true);
  };
  std::vector<llama_token> tokens;
  tokens.resize(-tokenize(tokens));
  tokenize(tokens);
  return tokens;
}

// Runs `tokens` from `position` on. Only the last one gets logits.
bool Decode(llama_context& context, const std::vector<llama_token>& tokens, llama_pos position) {
  const llama_batch_ext_ptr batch(llama_batch_ext_init(&context));
  int32_t index = -1;
  for (const llama_token token : tokens) {
    index = llama_batch_ext_add_token(batch.get(), /*seq_id=*/0, token);
    if (!llama_batch_ext_set_pos(batch.get(), index, &position)) return false;
    ++position;
  }
  return llama_batch_ext_set_output_logits(batch.get(), index, true) &&
         llama_process(&context, LLAMA_PROCESS_TYPE_DECODE, batch.get()) == 0;
}

int Fail(const char* message) {
  std::fprintf(stderr, "%s\n", message);
  return 2;
}

}  // namespace

int main(int argc, char** argv) {
  const std::optional<ggml_type> cache_type = ParseCacheType(argc == 5 ? argv[4] : "f16");
  if (argc < 4 || argc > 5 || !cache_type)
    return Fail("usage: record_llama MODEL PROMPT DIRECTORY [CACHE_TYPE]");
  llama_log_set(
      [](ggml_log_level level, const char* text, void* /*user_data*/) {
        if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
      },
      nullptr);
  ggml_backend_load_all();

  llama_model_params model_params = llama_model_default_params();
  model_params.use_extra_bufts = false;  // Repacked weights cannot be read back.
  const llama_model_ptr model(llama_model_load_from_file(argv[1], model_params));
  if (model == nullptr) return Fail("llama.cpp cannot load the model");
  const std::vector<llama_token> tokens = Tokenize(*model, argv[2]);

  GraphRecorder recorder(argv[3]);
  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = tokens.size() + 1;
  params.type_k = params.type_v = *cache_type;
  params.flash_attn_type =
      argc == 5 ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  params.cb_eval = GraphRecorder::Callback;
  params.cb_eval_user_data = &recorder;
  const llama_context_ptr context(llama_init_from_model(model.get(), params));
  if (context == nullptr) return Fail("llama.cpp cannot create a context");

  // Back ends have separate kernels for a batch of tokens and for a single one.
  if (!Decode(*context, tokens, 0)) return Fail("llama.cpp cannot decode the prompt");
  const llama_sampler_ptr sampler(llama_sampler_init_greedy());
  const llama_token next_token = llama_sampler_sample(sampler.get(), context.get(), -1);
  if (!Decode(*context, {next_token}, static_cast<llama_pos>(tokens.size())))
    return Fail("llama.cpp cannot decode the generated token");
  std::printf("%d nodes recorded, %d skipped\n", recorder.recorded_count(),
              recorder.skipped_count());
  return recorder.skipped_count() == 0 ? 0 : 1;
}
