#include "ggml_ops.h"

#include <cstddef>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

namespace {

// Yields a ggml function's arguments: tensors from `inputs` in order, and the others from
// `attributes` by name. In `names`, a name is followed by "=" and its default, unless that is 0.
class ArgumentReader {
 public:
  ArgumentReader(const Inputs& inputs, const nlohmann::json& attributes, const char* names)
      : inputs_(inputs), attributes_(attributes), names_(names) {}

  template <typename T>
  T Next() {
    if constexpr (std::is_same_v<T, ggml_tensor*>) {
      return inputs_[next_input_index_++];
    } else if constexpr (std::is_same_v<T, int*>) {
      list_ = NextValue().get<std::vector<int>>();
      return list_.data();
    } else if constexpr (std::is_floating_point_v<T>) {
      return NextValue().get<T>();
    } else {
      return static_cast<T>(AsInt(NextValue()));
    }
  }

 private:
  nlohmann::json NextValue() {
    std::string token;
    names_ >> token;
    const size_t equals = token.find('=');
    const double fallback = equals == std::string::npos ? 0 : std::stod(token.substr(equals + 1));
    return attributes_.value(token.substr(0, equals), nlohmann::json(fallback));
  }

  int AsInt(const nlohmann::json& value) const {
    static const std::map<std::string, int> kEnums = {{"f32", GGML_TYPE_F32},
                                                      {"f16", GGML_TYPE_F16},
                                                      {"bf16", GGML_TYPE_BF16},
                                                      {"i32", GGML_TYPE_I32},
                                                      {"max", GGML_OP_POOL_MAX},
                                                      {"avg", GGML_OP_POOL_AVG},
                                                      {"asc", GGML_SORT_ORDER_ASC},
                                                      {"desc", GGML_SORT_ORDER_DESC},
                                                      {"nearest", GGML_SCALE_MODE_NEAREST},
                                                      {"bilinear", GGML_SCALE_MODE_BILINEAR},
                                                      {"bicubic", GGML_SCALE_MODE_BICUBIC},
                                                      {"upper_diag", GGML_TRI_TYPE_UPPER_DIAG},
                                                      {"upper", GGML_TRI_TYPE_UPPER},
                                                      {"lower_diag", GGML_TRI_TYPE_LOWER_DIAG},
                                                      {"lower", GGML_TRI_TYPE_LOWER}};
    if (!value.is_string()) return value.get<int>();
    return kEnums.at(value.get<std::string>()) |
           (attributes_.value("align_corners", false) ? GGML_SCALE_FLAG_ALIGN_CORNERS : 0) |
           (attributes_.value("antialias", false) ? GGML_SCALE_FLAG_ANTIALIAS : 0);
  }

  const Inputs& inputs_;
  const nlohmann::json& attributes_;
  std::istringstream names_;
  size_t next_input_index_ = 0;
  std::vector<int> list_;
};

using NodeBuilder =
    std::function<ggml_tensor*(ggml_context*, const Inputs&, const nlohmann::json&)>;

template <typename... Parameters>
NodeBuilder MakeBuilder(ggml_tensor* (*function)(ggml_context*, Parameters...), const char* names) {
  return [=](ggml_context* context, const Inputs& inputs, const nlohmann::json& attributes) {
    ArgumentReader arguments(inputs, attributes, names);
    // Braced initializers are evaluated left to right.
    return std::apply(function, std::tuple<ggml_context*, Parameters...>{
                                    context, arguments.Next<Parameters>()...});
  };
}

ggml_tensor* SoftMaxWithSinks(ggml_context* context, ggml_tensor* a, ggml_tensor* mask,
                              ggml_tensor* sinks, float scale, float max_bias) {
  ggml_tensor* node = ggml_soft_max_ext(context, a, mask, scale, max_bias);
  ggml_soft_max_add_sinks(node, sinks);
  return node;
}

ggml_tensor* AttendWithSinks(ggml_context* context, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v,
                             ggml_tensor* mask, ggml_tensor* sinks, float scale, float max_bias,
                             float logit_softcap) {
  ggml_tensor* node = ggml_flash_attn_ext(context, q, k, v, mask, scale, max_bias, logit_softcap);
  ggml_flash_attn_ext_add_sinks(node, sinks);
  return node;
}

#define WINDOW_1D "s0=1 p0 d0=1"
#define WINDOW_2D "s0=1 s1=1 p0 p1 d0=1 d1=1"
#define WINDOW_3D "s0=1 s1=1 s2=1 p0 p1 p2 d0=1 d1=1 d2=1"
#define YARN "n_ctx_orig freq_base=10000 freq_scale=1 ext_factor attn_factor=1 beta_fast beta_slow"
#define OP(name, ...) {#name, MakeBuilder(ggml_##name, "" __VA_ARGS__)}

// clang-format off
const std::map<std::string, NodeBuilder>& GetBuilders() {
  static const std::map<std::string, NodeBuilder> kBuilders = {
      OP(abs), OP(add), OP(argmax), OP(ceil), OP(cont), OP(cos), OP(cpy), OP(cumsum), OP(div),
      OP(dup), OP(elu), OP(exp), OP(floor), OP(gelu), OP(gelu_erf), OP(gelu_quick), OP(get_rows),
      OP(hardsigmoid), OP(hardswish), OP(log), OP(mean), OP(mul), OP(mul_mat), OP(neg), OP(relu),
      OP(repeat), OP(reshape), OP(round), OP(sgn), OP(sigmoid), OP(silu), OP(sin), OP(soft_max),
      OP(softplus), OP(sqr), OP(sqrt), OP(step), OP(sub), OP(sum), OP(sum_rows), OP(tanh),
      OP(transpose), OP(trunc),
      OP(geglu), OP(geglu_split), OP(geglu_swapped),
      OP(geglu_erf), OP(geglu_erf_split), OP(geglu_erf_swapped),
      OP(geglu_quick), OP(geglu_quick_split), OP(geglu_quick_swapped),
      OP(reglu), OP(reglu_split), OP(reglu_swapped),
      OP(swiglu), OP(swiglu_split), OP(swiglu_swapped), OP(swiglu_oai, "alpha limit"),
      OP(argsort, "order"), OP(argsort_top_k, "k"), OP(cast, "type"), OP(clamp, "min max"),
      OP(concat, "dim"), OP(leaky_relu, "negative_slope inplace"),
      OP(scale, "s=1"), OP(scale_bias, "s=1 b"),
      OP(expm1), OP(xielu, "alpha_n alpha_p beta eps"), OP(swiglu_clamp, "limit"),
      OP(add_cast, "type"), OP(add_id), OP(mul_mat_id), OP(out_prod), OP(set_rows),
      OP(set, "nb1 nb2 nb3 offset"), OP(acc, "nb1 nb2 nb3 offset"),
      OP(diag), OP(tri, "type"), OP(fill, "c"), OP(top_k, "k"), OP(top_k_mask),
      OP(timestep_embedding, "dim max_period"), OP(lightning_indexer),
      OP(win_part, "w"), OP(win_unpart, "w0 h0 w"), OP(get_rel_pos, "qh kh"), OP(add_rel_pos),
      OP(ssm_conv), OP(ssm_scan, "K=1"), OP(rwkv_wkv6), OP(rwkv_wkv7),
      OP(gated_linear_attn, "scale=1"), OP(gated_delta_net, "K=1"),
      OP(solve_tri, "left=1 lower=1 uni"),
      OP(dsv4_hc_comb, "eps n_iter"), OP(dsv4_hc_pre), OP(dsv4_hc_pre_gated, "scale=1"),
      OP(dsv4_hc_post),
      OP(norm, "eps"), OP(rms_norm, "eps"), OP(l2_norm, "eps"), OP(group_norm, "n_groups eps"),
      OP(conv_1d, WINDOW_1D), OP(conv_1d_dw, WINDOW_1D), OP(conv_transpose_1d, WINDOW_1D),
      OP(conv_1d_ph, "s0=1 d0=1"), OP(conv_1d_dw_ph, "s0=1 d0=1"),
      OP(conv_2d, WINDOW_2D), OP(conv_2d_direct, WINDOW_2D),
      OP(conv_2d_dw, WINDOW_2D), OP(conv_2d_dw_direct, WINDOW_2D),
      OP(conv_3d, "IC " WINDOW_3D), OP(conv_transpose_2d_p0, "stride=1"),
      OP(conv_3d_direct, WINDOW_3D " n_channels n_batch n_channels_out"),
      OP(col2im_1d, "s0=1 oc p0"),
      OP(im2col, WINDOW_2D " is_2D dst_type"), OP(im2col_3d, "IC " WINDOW_3D " dst_type"),
      OP(pool_1d, "op k0 s0 p0"), OP(pool_2d, "op k0 k1 s0 s1 p0 p1"),
      OP(interpolate, "ne0=1 ne1=1 ne2=1 ne3=1 mode"), OP(upscale, "scale_factor mode"),
      OP(pad, "p0 p1 p2 p3"), OP(pad_circular, "p0 p1 p2 p3"), OP(pad_reflect_1d, "p0 p1"),
      OP(pad_ext, "lp0 rp0 lp1 rp1 lp2 rp2 lp3 rp3"),
      OP(pad_ext_circular, "lp0 rp0 lp1 rp1 lp2 rp2 lp3 rp3"),
      OP(permute, "axis0 axis1=1 axis2=2 axis3=3"), OP(roll, "shift0 shift1 shift2 shift3"),
      OP(repeat_4d, "ne0=1 ne1=1 ne2=1 ne3=1"), OP(reshape_4d, "ne0=1 ne1=1 ne2=1 ne3=1"),
      OP(cont_4d, "ne0=1 ne1=1 ne2=1 ne3=1"),
      OP(rope, "n_dims mode"), OP(rope_ext, "n_dims mode " YARN),
      OP(rope_multi, "n_dims sections mode=8 " YARN),
      OP(rope_ext_back, "n_dims mode " YARN), OP(rope_multi_back, "n_dims sections mode=8 " YARN),
      {"flash_attn_ext", MakeBuilder(AttendWithSinks, "scale=1 max_bias logit_softcap")},
      {"soft_max_ext", MakeBuilder(SoftMaxWithSinks, "scale=1 max_bias")},
  };
  return kBuilders;
}
// clang-format on

}  // namespace

ggml_tensor* BuildNode(ggml_context* context, const std::string& op, const Inputs& inputs,
                       const nlohmann::json& attributes) {
  const auto builder = GetBuilders().find(op);
  if (builder == GetBuilders().end()) return nullptr;
  ggml_tensor* node = builder->second(context, inputs, attributes);
  if (attributes.contains("n_offs")) ggml_rope_set_offset(node, attributes["n_offs"]);
  if (attributes.contains("truncate")) ggml_rope_set_truncate(node, attributes["truncate"]);
  return node;
}
