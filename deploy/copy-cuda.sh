#!/usr/bin/env bash
# copy-cuda.sh ENVIRONMENT PREFIX: adds NVIDIA's libraries and their licences to an installed tree.
set -euo pipefail
cp -P "$1"/lib/libcudnn*.so.* "$1"/targets/*/lib/lib{cudart,cublas,nvrtc}*.so.* "$2/lib/verifyop"
cp -R "$1"/share/licenses/{libcudnn,libcublas,cuda-cudart,cuda-nvrtc} "$2/share/verifyop/licenses"
