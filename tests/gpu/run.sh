#!/usr/bin/env bash
# Tests and times verifyop on this host's GPU, from a checkout or from the archive of pack.sh.
# The Python in PYTHON (default python3) needs PyTorch with CUDA, expecttest, grpcio and protobuf.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}
programs=$PWD/build/bin
export PYTHONPATH=$PWD/client/python:$PWD/tests/bench${PYTHONPATH:+:$PYTHONPATH}
export PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1

# PyTorch's wheels carry CUDA and cuDNN, so the host needs no other installation of them.
library_path=$("$python" -c 'import glob, site
print(*glob.glob(site.getsitepackages()[0] + "/nvidia/*/lib"), sep=":")')
export LD_LIBRARY_PATH=$PWD/build/lib${library_path:+:$library_path}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

failed_steps=()
# run_step NAME COMMAND...
run_step() {
  echo "==> $1"
  "${@:2}" || failed_steps+=("$1")
}

check_readme_example() {
  local output
  output=$("$programs/verifyop" check examples/cases/qnn-stride-ignored) || true
  echo "$output"
  [[ $output == MISMATCH*ATTRIBUTE* && $output != *"No GPU result"* ]]
}

run_step "GPU engine tests" "$programs/gpu_engine_test" --gtest_brief=1
run_step "README example" check_readme_example
run_step "PyTorch's OpInfo samples" "$python" tests/gpu/score_opinfo.py "$programs"
run_step "Small workloads" "$python" tests/bench/on_gpu.py "$programs"
run_step "Model-sized workloads" "$python" tests/bench/model_sizes.py "$programs"
((${#failed_steps[@]} == 0)) || { printf 'Failed: %s\n' "${failed_steps[@]}" && exit 1; }
