# shellcheck shell=bash
# Sourced by the scripts in this directory. Each runs after `./dev test`, in a temporary directory
# outside the checkout, against the checkout's server.

set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
chmod go+x . # For the user that apt downloads as.

# The server exits when this script does, which closes its stdin.
coproc server {
  "$root/build/bin/verifyop-server" --listen 127.0.0.1:0 --http-listen 127.0.0.1:0 \
    --metrics-listen off --log-level error --exit-with-stdin
}
read -r _ _ VERIFYOP_SERVER <&"${server[0]}"
export VERIFYOP_SERVER
# shellcheck disable=SC2034 # For the scripts that source this one.
read -r _ _ http_address <&"${server[0]}"

# build_project SOURCE_DIRECTORY BUILD_DIRECTORY [CMAKE_ARGUMENT...]
build_project() {
  cmake -S "$1" -B "$2" -G Ninja "${@:3}" >/dev/null
  cmake --build "$2" -- --quiet
}

# expect_output STATUS TEXT COMMAND...
expect_output() {
  local status=0 output
  output=$("${@:3}" 2>&1) || status=$?
  if [[ $status != "$1" || $output != *"$2"* ]]; then
    printf '%s\nFAILED: %s: expected status %s and "%s"; the status was %s\n' "$output" "${*:3}" "$1" "$2" "$status"
    exit 1
  fi
  echo "ok: ${*:3}"
}

# check_gtest_example COMMAND..., which runs the program of examples/gtest.
check_gtest_example() {
  expect_output 0 "PASSED  ] 1 test" "$@" --gtest_filter='*RightKernel'
  expect_output 1 "MISMATCH  onnx ConvTranspose" "$@" --gtest_filter='*IgnoresTheStride'
}
