#!/usr/bin/env bash
# demo.sh [HOST:PORT [ROUNDS]]: sends the example cases as simulated devices, one round every 5 s.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
PATH=$root/build/bin:$PATH
server=${1:-127.0.0.1:50051}
rounds=${2:-120}

# check_as_device DEVICE RUNTIME_VERSION CASE...
check_as_device() {
  local device=$1 version=$2
  shift 2
  # Exit status 1 reports a mismatch, which the demo produces on purpose.
  (cd "$root/examples/cases" && verifyop check --server "$server" --purpose demo \
    --device "$device" --runtime-version "$version" "$@" >/dev/null) || (($? == 1))
}

echo "Watch http://127.0.0.1:3000/d/verifyop?var-purpose=demo&from=now-15m&refresh=10s"
for ((round = 1; round <= rounds; round++)); do
  ((round == 1)) || sleep 5
  check_as_device "Demo laptop" 8.0 coreml-pad-right
  check_as_device "Demo tablet" 8.0 coreml-pad-right coreml-pad-undeclared-f16
  check_as_device "Demo phone" 1.24 qnn-stride-ignored
  # Simulate a runtime update that introduces a fault after a tenth of the rounds.
  if ((round > rounds / 10)); then check_as_device "Demo laptop" 8.1 coreml-pad-right coreml-pad-dropped; fi
done
