#include "server/metrics/metrics.h"

#include <algorithm>
#include <array>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

namespace verifyop::server {
namespace {

using CounterFamily = prometheus::Family<prometheus::Counter>;
using HistogramFamily = prometheus::Family<prometheus::Histogram>;
using Buckets = prometheus::Histogram::BucketBoundaries;

// The pools total 96% of a scrape. The rest is for the series that have no device labels.
constexpr LabelLimiter::PoolFractions kCounterPools = {
    .priority = 0.6, .detail = 0.1, .summary = 0.07};
constexpr LabelLimiter::PoolFractions kHistogramPools = {
    .priority = 0.03, .detail = 0.04, .summary = 0.12};
constexpr size_t kHistogramLineCount = 7;  // Five buckets, the sum and the count.

Labels WithLabel(Labels labels, const std::string& name, std::string_view value) {
  labels[name] = value;
  return labels;
}

// Returns the maximum error / allowance of a passing check, over the outputs whose allowance was
// not set by the caller.
std::optional<double> GetUsedAllowanceFraction(const core::Report& report) {
  if (report.verdict != Verdict::kMatch) return std::nullopt;
  std::optional<double> used_fraction;
  for (const core::OutputReport& output : report.outputs) {
    if (!output.device_vs_reference || output.rule != core::ComparisonRule::kRounding) continue;
    used_fraction =
        std::max(used_fraction.value_or(0), output.device_vs_reference->max_error_over_allowance);
  }
  return used_fraction;
}

}  // namespace

struct CallbackGauges final : prometheus::Collectable {
  struct Gauge {
    std::string name;
    std::string help;
    std::function<double()> read;
  };

  std::vector<prometheus::MetricFamily> Collect() const override {
    std::vector<prometheus::MetricFamily> families;
    families.reserve(gauges.size());
    for (const Gauge& gauge : gauges) {
      families.push_back(
          {gauge.name, gauge.help, prometheus::MetricType::Gauge, {{.gauge = {gauge.read()}}}});
    }
    return families;
  }

  std::vector<Gauge> gauges;
};

struct ServerMetrics::State {
  template <typename Metric>
  prometheus::Family<Metric>& Register(prometheus::detail::Builder<Metric> builder,
                                       const std::string& name, const std::string& help) {
    return builder.Name(name).Help(help).Labels({{"boot", process_id}}).Register(*registry);
  }

  std::string process_id;
  LabelLimits limits;
  LabelLimiter counter_limiter{limits, kCounterPools, 1};
  LabelLimiter histogram_limiter{limits, kHistogramPools, kHistogramLineCount};
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  std::shared_ptr<CallbackGauges> callback_gauges = std::make_shared<CallbackGauges>();
  CounterFamily& verifications =
      Register(prometheus::BuildCounter(), "verifyop_verifications_total", "Checks, by verdict.");
  CounterFamily& findings = Register(prometheus::BuildCounter(), "verifyop_findings_total",
                                     "Checks whose best explanation was of this kind.");
  CounterFamily& disagreements =
      Register(prometheus::BuildCounter(), "verifyop_reference_disagreements_total",
               "Checks in which a reference engine departed from the float64 definitions.");
  CounterFamily& gpu_results = Register(prometheus::BuildCounter(), "verifyop_gpu_results_total",
                                        "Checks, by whether the GPU computed them.");
  CounterFamily& calls =
      Register(prometheus::BuildCounter(), "verifyop_calls_total", "Calls, by gRPC status.");
  HistogramFamily& allowance =
      Register(prometheus::BuildHistogram(), "verifyop_allowance_used_ratio",
               "A passing check's largest error over its allowance.");
  HistogramFamily& stages = Register(prometheus::BuildHistogram(), "verifyop_stage_seconds",
                                     "Time in each stage of a check.");
  // Finding a series in its family takes several allocations, and each check times many stages.
  std::mutex mutex;
  std::map<std::string, prometheus::Histogram*> histogram_by_stage;
  std::unique_ptr<prometheus::Exposer> exposer;
};

ServerMetrics::ServerMetrics(std::string process_id, LabelLimits limits)
    : state_(new State{.process_id = std::move(process_id), .limits = limits}) {
  state_
      ->Register(prometheus::BuildGauge(), "verifyop_start_time_seconds",
                 "When this process started, in Unix time.")
      .Add({{"version", VERIFYOP_VERSION}})
      .SetToCurrentTime();
}

ServerMetrics::~ServerMetrics() = default;

void ServerMetrics::RecordCheck(const CheckOrigin& origin, const core::Report& report) {
  const core::OpSpec& spec = report.resolved.spec;
  const Labels op_labels = {{"dialect", spec.dialect},
                            {"op", spec.op},
                            {"precision", std::string(Name(report.precision))}};
  const Labels purpose_labels = {{"purpose", origin.purpose}};
  const Labels verdict_labels = WithLabel(purpose_labels, "verdict", Name(report.verdict));
  const bool failed = IsFailure(report.verdict);
  const auto increment = [&](CounterFamily& family, const Labels& result_labels) {
    family
        .Add(state_->counter_limiter.LimitLabels({origin.device, op_labels, result_labels}, failed))
        .Increment();
  };
  increment(state_->verifications, verdict_labels);
  if (!report.findings.empty())
    increment(state_->findings, WithLabel(verdict_labels, "kind", Name(report.findings[0].kind)));
  if (const std::optional<double> used_fraction = GetUsedAllowanceFraction(report)) {
    const Labels labels = state_->histogram_limiter.LimitLabels(
        {origin.device, op_labels, purpose_labels}, /*has_priority=*/*used_fraction > 0.5);
    state_->allowance.Add(labels, Buckets{0.1, 0.25, 0.5, 0.75}).Observe(*used_fraction);
  }

  const auto count_disagreement = [&](std::string_view engine) {
    state_->disagreements
        .Add(WithLabel(WithLabel(op_labels, "purpose", origin.purpose), "engine", engine))
        .Increment();
  };
  if (report.cpu.disagrees) count_disagreement("cpu");
  if (report.gpu.disagrees) count_disagreement("gpu");
  constexpr std::array kStatuses = {"computed", "unsupported", "unavailable", "failed"};
  state_->gpu_results.Add({{"status", kStatuses[static_cast<size_t>(report.gpu.status) - 1]}})
      .Increment();

  const core::Timings& time = report.timings;
  for (const auto& [stage, seconds] : {std::pair{"lower", time.lower},
                                       {"cpu", time.cpu},
                                       {"gpu", time.gpu},
                                       {"judge", time.judge},
                                       {"diagnose", time.diagnose}}) {
    if (seconds.count() > 0) RecordStageDuration(stage, seconds);
  }
}

void ServerMetrics::RecordCall(absl::StatusCode code) {
  state_->calls.Add({{"code", absl::StatusCodeToString(code)}}).Increment();
}

void ServerMetrics::RecordStageDuration(std::string_view stage, Seconds time) {
  static const Buckets kBuckets = {1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100};
  const std::scoped_lock lock(state_->mutex);
  prometheus::Histogram*& histogram = state_->histogram_by_stage[std::string(stage)];
  if (histogram == nullptr)
    histogram = &state_->stages.Add({{"stage", std::string(stage)}}, kBuckets);
  histogram->Observe(time.count());
}

void ServerMetrics::AddGauge(std::string name, std::string help, std::function<double()> read) {
  state_->callback_gauges->gauges.push_back({std::move(name), std::move(help), std::move(read)});
}

void ServerMetrics::AddInfo(const std::string& name, const std::string& help,
                            const Labels& labels) {
  state_->Register(prometheus::BuildGauge(), name, help).Add(labels).Set(1);
}

absl::StatusOr<int> ServerMetrics::StartHttpServer(const std::string& address) {
  try {
    state_->exposer = std::make_unique<prometheus::Exposer>(address);
  } catch (const std::exception&) {
    return InvalidArgumentError(
        "cannot serve metrics on ", address,
        ": the port is in use or the address is not this host's (--metrics-listen)");
  }
  state_->exposer->RegisterCollectable(state_->registry);
  state_->exposer->RegisterCollectable(state_->callback_gauges);
  return state_->exposer->GetListeningPorts().front();
}

}  // namespace verifyop::server
