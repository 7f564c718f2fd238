#include "node_op.h"

#include <array>
#include <cctype>
#include <cmath>
#include <cstdint>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace {

using verifyop::Op;

// The function's name, then its arguments in the order of `op_params`. A dot marks a float, and
// a dash a slot that is read elsewhere or not at all. "*" is ggml_op_desc() in lower case.
const std::map<ggml_op, const char*> kSignatures = {
    {GGML_OP_ACC, "* nb1 nb2 nb3 offset"},
    {GGML_OP_ADD, "*"},
    {GGML_OP_ADD_ID, "*"},
    {GGML_OP_ADD_REL_POS, "*"},
    {GGML_OP_ARANGE, "* .start .stop .step"},
    {GGML_OP_ARGMAX, "*"},
    {GGML_OP_ARGSORT, "*"},
    {GGML_OP_CLAMP, "* .min .max"},
    {GGML_OP_COL2IM_1D, "* s0 oc p0"},
    {GGML_OP_CONCAT, "* dim"},
    {GGML_OP_CONT, "cont_4d"},
    {GGML_OP_CONV_2D, "conv_2d_direct s0 s1 p0 p1 d0 d1"},
    {GGML_OP_CONV_2D_DW, "conv_2d_dw_direct s0 s1 p0 p1 d0 d1"},
    {GGML_OP_CONV_3D,
     "conv_3d_direct s0 s1 s2 p0 p1 p2 d0 d1 d2 n_channels n_batch n_channels_out"},
    {GGML_OP_CONV_TRANSPOSE_1D, "* s0 p0 d0"},
    {GGML_OP_CONV_TRANSPOSE_2D, "conv_transpose_2d_p0 stride"},
    {GGML_OP_COS, "*"},
    {GGML_OP_CPY, "*"},
    {GGML_OP_CUMSUM, "*"},
    {GGML_OP_DIAG, "*"},
    {GGML_OP_DIV, "*"},
    {GGML_OP_DSV4_HC_COMB, "* .eps n_iter"},
    {GGML_OP_DSV4_HC_POST, "*"},
    {GGML_OP_DSV4_HC_PRE, "*"},
    {GGML_OP_DUP, "*"},
    {GGML_OP_FILL, "* .c"},
    {GGML_OP_FLASH_ATTN_EXT, "* .scale .max_bias .logit_softcap"},
    {GGML_OP_GATED_DELTA_NET, "* K"},
    {GGML_OP_GATED_LINEAR_ATTN, "* .scale"},
    {GGML_OP_GET_REL_POS, "*"},
    {GGML_OP_GET_ROWS, "*"},
    {GGML_OP_GROUP_NORM, "* n_groups .eps"},
    {GGML_OP_IM2COL, "* s0 s1 p0 p1 d0 d1 is_2D"},
    {GGML_OP_IM2COL_3D, "* s0 s1 s2 p0 p1 p2 d0 d1 d2 IC"},
    {GGML_OP_L2_NORM, "* .eps"},
    {GGML_OP_LEAKY_RELU, "* .negative_slope"},
    {GGML_OP_LIGHTNING_INDEXER, "*"},
    {GGML_OP_LOG, "*"},
    {GGML_OP_MEAN, "*"},
    {GGML_OP_MUL, "*"},
    {GGML_OP_MUL_MAT, "*"},
    {GGML_OP_MUL_MAT_ID, "*"},
    {GGML_OP_NORM, "* .eps"},
    {GGML_OP_OUT_PROD, "*"},
    {GGML_OP_PAD, "pad_ext lp0 rp0 lp1 rp1 lp2 rp2 lp3 rp3"},
    {GGML_OP_PAD_REFLECT_1D, "* p0 p1"},
    {GGML_OP_POOL_1D, "* - k0 s0 p0"},
    {GGML_OP_POOL_2D, "* - k0 k1 s0 s1 p0 p1"},
    {GGML_OP_REPEAT, "repeat_4d"},
    {GGML_OP_RMS_NORM, "* .eps"},
    {GGML_OP_ROLL, "* shift0 shift1 shift2 shift3"},
    {GGML_OP_ROPE,
     "rope_ext - n_dims mode - n_ctx_orig .freq_base .freq_scale .ext_factor .attn_factor "
     ".beta_fast .beta_slow - - - - n_offs"},
    {GGML_OP_RWKV_WKV6, "*"},
    {GGML_OP_RWKV_WKV7, "*"},
    {GGML_OP_SCALE, "scale_bias .s .b"},
    {GGML_OP_SET, "* nb1 nb2 nb3 offset"},
    {GGML_OP_SET_ROWS, "*"},
    {GGML_OP_SIN, "*"},
    {GGML_OP_SOFT_MAX, "soft_max_ext .scale .max_bias"},
    {GGML_OP_SOLVE_TRI, "*"},
    {GGML_OP_SQR, "*"},
    {GGML_OP_SQRT, "*"},
    {GGML_OP_SSM_CONV, "*"},
    {GGML_OP_SSM_SCAN, "* K"},
    {GGML_OP_SUB, "*"},
    {GGML_OP_SUM, "*"},
    {GGML_OP_SUM_ROWS, "*"},
    {GGML_OP_TIMESTEP_EMBEDDING, "* dim max_period"},
    {GGML_OP_TOP_K, "*"},
    {GGML_OP_TOP_K_MASK, "*"},
    {GGML_OP_TRI, "*"},
    {GGML_OP_UNARY, "*"},
    {GGML_OP_UPSCALE, "interpolate"},
    {GGML_OP_WIN_PART, "* - - w"},
    {GGML_OP_WIN_UNPART, "* w"},
};

Op ParseOpParams(const char* signature, const ggml_tensor& node) {
  std::istringstream tokens(signature);
  Op op = {"ggml", ""};
  tokens >> op.name;
  if (op.name == "*") op.name = ToLowerCase(ggml_op_desc(&node));
  const int32_t* parameter = node.op_params;
  for (std::string token; tokens >> token; ++parameter) {
    if (token[0] == '.') {
      op.attributes[token.substr(1)] = verifyop::BitCast<float>(*parameter);
    } else if (token != "-") {
      op.attributes[token] = *parameter;
    }
  }
  return op;
}

// The node holds the alphas after a softplus, and the call takes them before it.
Op ParseXielu(const ggml_tensor& node) {
  Op op = ParseOpParams("* - .alpha_n .alpha_p .beta .eps", node);
  const auto invert_softplus = [&](const char* name, double offset) {
    auto& value = std::get<double>(op.attributes[name].value);
    value = value - offset + std::log(-std::expm1(offset - value));
  };
  invert_softplus("alpha_n", std::get<double>(op.attributes["beta"].value));
  invert_softplus("alpha_p", 0);
  return op;
}

std::optional<Op> ParseGatedUnit(const ggml_tensor& node) {
  const bool is_swapped = node.src[1] == nullptr && node.op_params[1] != 0;
  const ggml_glu_op kind = ggml_get_glu_op(&node);
  if (kind == GGML_GLU_OP_SWIGLU_OAI || kind == GGML_GLU_OP_SWIGLU_CLAMP) {
    if (is_swapped) return std::nullopt;
    return ParseOpParams(kind == GGML_GLU_OP_SWIGLU_OAI ? "* - - .alpha .limit" : "* - - - .limit",
                         node);
  }
  Op op = ParseOpParams("*", node);
  op.name += node.src[1] != nullptr ? "_split" : is_swapped ? "_swapped" : "";
  return op;
}

Op ParseRope(const ggml_tensor& node) {
  const int32_t* parameters = node.op_params;
  Op op = ParseOpParams(kSignatures.at(GGML_OP_ROPE), node);
  op.attributes["truncate"] = parameters[3] == 0;
  if ((parameters[2] & GGML_ROPE_TYPE_MROPE) != 0) {
    op.name = "rope_multi";
    op.attributes["sections"] = std::vector<int32_t>(parameters + 11, parameters + 15);
  }
  if (node.op == GGML_OP_ROPE_BACK) op.name += "_back";
  return op;
}

// ggml truncates 2-D padding to an integer, though the fraction can add an output element.
bool HasWholePadding(const ggml_tensor& pool_2d) {
  const int32_t* parameters = pool_2d.op_params;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t padded_size = pool_2d.src[0]->ne[axis] + 2 * int64_t{parameters[5 + axis]};
    if (pool_2d.ne[axis] != (padded_size - parameters[1 + axis]) / parameters[3 + axis] + 1)
      return false;
  }
  return true;
}

// Adjusts the name and attributes of `op` where kSignatures cannot express them.
void AddSpecialAttributes(const ggml_tensor& node, Op& op) {
  const int32_t* parameters = node.op_params;
  if (node.op == GGML_OP_CONT || node.op == GGML_OP_REPEAT || node.op == GGML_OP_UPSCALE) {
    for (int i = 0; i < GGML_MAX_DIMS; ++i) op.attributes["ne" + std::to_string(i)] = node.ne[i];
  }
  switch (node.op) {
    case GGML_OP_ADD:
      if (node.type != node.src[0]->type)
        op = {"ggml", "add_cast", {{"type", ggml_type_name(node.type)}}};
      break;
    case GGML_OP_ARGSORT:
      op.attributes["order"] = parameters[0] == GGML_SORT_ORDER_ASC ? "asc" : "desc";
      break;
    case GGML_OP_DSV4_HC_PRE:
      if (parameters[1] != 0) op = ParseOpParams("dsv4_hc_pre_gated .scale", node);
      break;
    case GGML_OP_GATED_DELTA_NET:
      if (node.src[6] != nullptr) op = ParseOpParams("gated_delta_net_ext - - keep", node);
      break;
    case GGML_OP_GET_REL_POS:
      op.attributes = {{"kh", node.ne[1]}, {"qh", node.ne[2]}};
      break;
    case GGML_OP_IM2COL:
    case GGML_OP_IM2COL_3D:
      op.attributes["dst_type"] = ggml_type_name(node.type);
      break;
    case GGML_OP_MUL_MAT:
    case GGML_OP_MUL_MAT_ID: {
      const int first_scale = node.op == GGML_OP_MUL_MAT ? 2 : 3;
      if (node.src[first_scale] != nullptr || node.src[first_scale + 1] != nullptr)
        op.name += "_ext";
      break;
    }
    case GGML_OP_PAD:
      if (parameters[8] != 0) op.name += "_circular";
      break;
    case GGML_OP_POOL_1D:
    case GGML_OP_POOL_2D:
      op.attributes["op"] = parameters[0] == GGML_OP_POOL_MAX ? "max" : "avg";
      break;
    case GGML_OP_TOP_K:
      op.attributes["k"] = node.ne[0];
      break;
    case GGML_OP_TRI:
      op.attributes["type"] =
          std::array{"upper_diag", "upper", "lower_diag", "lower"}.at(parameters[0]);
      break;
    case GGML_OP_UPSCALE:
      op.attributes["mode"] = std::array{"nearest", "bilinear", "bicubic"}.at(parameters[0] & 0xFF);
      op.attributes["align_corners"] = (parameters[0] & GGML_SCALE_FLAG_ALIGN_CORNERS) != 0;
      op.attributes["antialias"] = (parameters[0] & GGML_SCALE_FLAG_ANTIALIAS) != 0;
      break;
    case GGML_OP_WIN_UNPART:
      op.attributes["w0"] = node.ne[1];
      op.attributes["h0"] = node.ne[2];
      break;
    default:
      break;
  }
}

}  // namespace

std::string ToLowerCase(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(c));
  return name;
}

std::optional<Op> GetNodeOp(const ggml_tensor& node) {
  if (node.op == GGML_OP_GLU) return ParseGatedUnit(node);
  if (node.op == GGML_OP_ROPE || node.op == GGML_OP_ROPE_BACK) return ParseRope(node);
  if (node.op == GGML_OP_UNARY && ggml_get_unary_op(&node) == GGML_UNARY_OP_XIELU)
    return ParseXielu(node);
  const auto signature = kSignatures.find(node.op);
  if (signature == kSignatures.end() || (node.op == GGML_OP_POOL_2D && !HasWholePadding(node)))
    return std::nullopt;
  Op op = ParseOpParams(signature->second, node);
  AddSpecialAttributes(node, op);
  return op;
}

std::vector<const ggml_tensor*> GetNodeInputs(const ggml_tensor& node) {
  if (node.op == GGML_OP_SET_ROWS) return {node.src[2], node.src[0], node.src[1]};
  std::vector<const ggml_tensor*> inputs(std::begin(node.src), std::end(node.src));
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  return inputs;
}
