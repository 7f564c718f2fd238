#!/usr/bin/env bash
# The examples that link a runtime: ONNX Runtime, with its own protobuf and Abseil, and ggml.
# Needs micromamba and Debian's apt.
# shellcheck source=tests/client/platforms/common.sh
source "$(dirname "$0")/common.sh"

PATH=$root/.env/bin:$PATH
micromamba create -q -y -p "$PWD/runtimes" -c conda-forge --override-channels --no-deps \
  'onnxruntime-cpp=1.24.2=*cpu'
(
  # shellcheck source=environments/install.sh
  source "$root/environments/install.sh"
  env=$root/.cache/llama install_files "$root/environments/llama.yml"
)
cmake --install "$root/build" --prefix prefix >/dev/null
for example in onnxruntime ggml; do
  build_project "$root/examples/$example" "$example" "-DCMAKE_PREFIX_PATH=$PWD/prefix;$PWD/runtimes;$root/.cache/llama"
done

model=$root/examples/onnxruntime/conv_transpose.onnx
expect_output 0 "MATCH  onnx ConvTranspose" onnxruntime/check_onnxruntime "$model"
expect_output 2 "ONNX Runtime: " onnxruntime/check_onnxruntime "$model" QNN

apt-get -qq download libprotobuf-dev
dpkg -x libprotobuf-dev*.deb other
build_project "$root/tests/client/platforms/static_protobuf" static "-DCMAKE_PREFIX_PATH=$PWD/prefix" "-DOTHER=$PWD/other"
expect_output 0 '"verdict": "NOT_JUDGED"' static/static_protobuf

expect_output 0 " 0 skipped" ggml/record_ggml cases
expect_output 0 MATCH prefix/bin/verifyop check cases
expect_output 0 " 2 skipped" ggml/record_ggml partly_recorded --with-unsupported
expect_output 1 "lacks this operator" prefix/bin/verifyop check partly_recorded
