#!/usr/bin/env bash
# The installed package, FetchContent, the CPack archive and the Python package, used from outside.
# The checks that install from a git URL use HEAD, not the working tree.
# shellcheck source=tests/client/platforms/common.sh
source "$(dirname "$0")/common.sh"

tools=$root/.env
PATH=$tools/bin:$PATH
commit=$(git -C "$root" rev-parse HEAD)
compiler=-DCMAKE_CXX_COMPILER=$tools/bin/c++
cp -R "$root/examples" .

cmake --install "$root/build" --prefix prefix >/dev/null
readelf --dynamic prefix/bin/* prefix/lib/libverifyop.so >dynamic_sections
expect_output 1 "" grep -F "$(realpath "$tools")" dynamic_sections
expect_output 0 "Apache License" cat prefix/share/verifyop/licenses/{libgrpc,onednn}/LICENSE
build_project examples/gtest installed "$compiler" "-DCMAKE_PREFIX_PATH=$PWD/prefix;$tools"
check_gtest_example installed/conv_transpose_test

/usr/bin/c++ -std=c++17 -I prefix/include examples/recorder/record.cc -o record
./record cases
expect_output 0 MATCH prefix/bin/verifyop check cases

build_project examples/gtest fetched "$compiler" "-DCMAKE_PREFIX_PATH=$tools" \
  "-DVERIFYOP_GIT_URL=file://$root" "-DVERIFYOP_GIT_TAG=$commit"
check_gtest_example fetched/conv_transpose_test

# In a private mount namespace, empty tmpfs mounts hide the checkout and its environment.
cpack --config "$root/build/CPackConfig.cmake" -B archive >/dev/null
mkdir unpacked
tar -xf archive/verifyop-*.tar.gz -C unpacked --strip-components 1
# shellcheck disable=SC2016 # The inner shell expands these.
hide_checkout='mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec env -i "$@"'
expect_output 0 MATCH unshare --map-root-user --mount sh -c "$hide_checkout" - "$(realpath "$tools")" "$root" \
  unpacked/bin/verifyop check examples/cases/coreml-pad-right

python -m venv venv
venv/bin/pip -q wheel --no-deps "$root/client/python"
for source in verifyop-*.whl "git+file://$root@$commit#subdirectory=client/python"; do
  venv/bin/pip -q install onnxruntime "$source"
  expect_output 0 MATCH venv/bin/python examples/onnxruntime/check_onnxruntime.py
  venv/bin/pip -q uninstall -y verifyop
done
