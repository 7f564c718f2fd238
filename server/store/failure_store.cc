#include "server/store/failure_store.h"

#include <openssl/evp.h>

#include <array>
#include <cstddef>
#include <fstream>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/reply.h"
#include "client/cpp/save.h"
#include "client/report/outcome.h"
#include "server/store/request_case.h"
#include "verifyop/case_json.h"
#include "verifyop/recorder.h"
#include "verifyop/v1/verifier.pb.h"

namespace verifyop::server {
namespace {

// A VerifyOpResponse. It is hidden because it is not part of the case.
constexpr std::string_view kReplyName = ".reply.binpb";
constexpr size_t kMaxSummaryBytes = 400;
constexpr size_t kMaxIdPrefixBytes = 40;
constexpr size_t kIdDigestBytes = 10;

// Returns an id that is equal for two failures only if their cases, purposes and reports are.
absl::StatusOr<std::string> ComputeContentId(const Case& test_case, std::string_view purpose,
                                             const Result& result) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  bool is_ok = context && EVP_DigestInit(context.get(), EVP_sha256()) == 1;
  const auto add_bytes = [&](const void* data, size_t size) {
    is_ok = is_ok && EVP_DigestUpdate(context.get(), data, size) == 1;
  };
  const std::string text = absl::StrCat(purpose, json::CaseObject(test_case), Describe(result));
  add_bytes(text.data(), text.size());
  for (const Tensor* tensor : ListCaseTensors(test_case)) {
    const std::string type = absl::StrCat(Name(tensor->dtype), ToString(tensor->shape));
    add_bytes(type.data(), type.size());
    add_bytes(tensor->data, tensor->bytes);
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  if (!is_ok || EVP_DigestFinal(context.get(), digest.data(), nullptr) != 1)
    return absl::InternalError("OpenSSL cannot compute SHA-256");
  return absl::StrCat(
      Recorder::SafeName(test_case.op.name).substr(0, kMaxIdPrefixBytes), "-",
      absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), kIdDigestBytes}));
}

Result DecodeStoredReply(v1::VerifyOpResponse reply, const Labels& device_labels) {
  const v1::OpSpec& spec = reply.resolved().spec();
  std::string op = absl::StrCat(spec.dialect(), " ", spec.op());
  Result result = client::Decode(std::make_shared<const v1::VerifyOpResponse>(std::move(reply)));
  result.op = std::move(op);
  result.device = GetDeviceFromLabels(device_labels);
  return result;
}

Labels MakeEntryLabels(const CheckOrigin& origin, const Result& result) {
  const v1::OpSpec& spec = result.reply->resolved().spec();
  Labels labels = {{"dialect", spec.dialect()},
                   {"op", spec.op()},
                   {"purpose", origin.purpose},
                   {"verdict", std::string(Name(result.verdict))},
                   {"kind", result.findings.empty() ? "" : result.findings[0].kind}};
  for (const auto& [name, value] : origin.device) labels[name] = NormalizeLabelValue(value);
  return labels;
}

std::string SummarizeResult(const Result& result) {
  if (!result.findings.empty()) return result.findings[0].summary;
  return result.detail_lines.empty() ? "" : result.detail_lines[0];
}

}  // namespace

std::string NormalizeLabelValue(std::string_view value) {
  return ToPrintable(TruncateUtf8(value, LabelLimiter::kMaxValueBytes));
}

Device GetDeviceFromLabels(const Labels& labels) {
  Device device;
  for (const auto& [name, field] : kDeviceFields) {
    const auto found = labels.find(std::string(name == "model" ? "device" : name));
    if (found != labels.end()) device.*field = found->second;
  }
  return device;
}

FailureStore::FailureStore(std::filesystem::path root, int64_t max_bytes)
    : directory_(std::move(root), max_bytes) {}

void FailureStore::SetListUrl(std::string url) {
  const std::scoped_lock lock(mutex_);
  list_url_ = std::move(url);
}

absl::StatusOr<std::string> FailureStore::StoreCase(const CheckOrigin& origin,
                                                    const core::Request& request,
                                                    v1::VerifyOpResponse reply) {
  Case test_case = ConvertToCase(request);
  int64_t tensor_bytes = 0;
  for (const Tensor* tensor : ListCaseTensors(test_case))
    tensor_bytes += RoundUpToBlocks(static_cast<int64_t>(tensor->bytes));
  ABSL_RETURN_IF_ERROR(directory_.ValidateEntrySize(tensor_bytes));

  Result result = DecodeStoredReply(std::move(reply), origin.device);
  test_case.device = result.device;
  EntryManifest manifest = {
      .labels = MakeEntryLabels(origin, result),
      .summary = ToPrintable(TruncateUtf8(SummarizeResult(result), kMaxSummaryBytes))};
  ABSL_ASSIGN_OR_RETURN(manifest.id, ComputeContentId(test_case, origin.purpose, result));
  const auto write_files = [&](const std::filesystem::path& directory) {
    client::FinishFailureRecording(test_case, Recorder::BeginAt(directory, test_case), result,
                                   {{std::string(kReplyName), result.reply->SerializeAsString()}});
    return result.save_error.empty() ? absl::OkStatus() : absl::UnknownError(result.save_error);
  };
  ABSL_ASSIGN_OR_RETURN(const std::string id,
                        directory_.AddEntry(std::move(manifest), write_files));
  const std::scoped_lock lock(mutex_);
  return absl::StrCat(list_url_, "/", id);
}

absl::StatusOr<Result> FailureStore::LoadResult(const StoreEntry& entry) const {
  std::ifstream file(directory_.GetEntryPath(entry.manifest->id) / kReplyName, std::ios::binary);
  v1::VerifyOpResponse reply;
  if (!file || !reply.ParseFromIstream(&file) || !reply.has_resolved())
    return absl::NotFoundError("the case's report is missing or corrupt");
  return DecodeStoredReply(std::move(reply), entry.manifest->labels);
}

}  // namespace verifyop::server
