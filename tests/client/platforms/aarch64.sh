#!/usr/bin/env bash
# The recorder and the C++ and C clients, cross-compiled for aarch64 with no gRPC, protobuf or
# OpenSSL, as under the NDK, and run under qemu against this machine's server. On Debian 12, first:
#   apt-get install cmake ninja-build g++-aarch64-linux-gnu qemu-user
# shellcheck source=tests/client/platforms/common.sh
source "$(dirname "$0")/common.sh"

PATH=/usr/bin:$PATH
export VERIFYOP_SERVER=$http_address

# GoogleTest for arm64 is unpacked here, not installed.
mkdir -p apt/{lists,archives}/partial packages headers
touch apt/status
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State=$PWD/apt"
  -o "Dir::State::status=$PWD/apt/status" -o "Dir::Cache=$PWD/apt")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends libgmock-dev
for package in apt/archives/*.deb; do dpkg -x "$package" packages; done
ln -s "$root"/.env/include/{httplib.h,nlohmann} headers

cat >toolchain.cmake <<END
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH $PWD/prefix $PWD/packages)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_\${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
END
arm64=(qemu-aarch64 -L /usr/aarch64-linux-gnu)

build_project "$root" client --toolchain "$PWD/toolchain.cmake" -DCMAKE_BUILD_TYPE=None \
  "-DVERIFYOP_HTTP_INCLUDE_DIRS=$PWD/headers"
cmake --install client --prefix prefix >/dev/null

build_project "$root/examples/gtest" example --toolchain "$PWD/toolchain.cmake"
check_gtest_example "${arm64[@]}" example/conv_transpose_test
# A token must never be sent in plain text in place of TLS.
expect_output 1 "built without OpenSSL" env "VERIFYOP_SERVER=https://$http_address" \
  "${arm64[@]}" example/conv_transpose_test --gtest_filter='*RightKernel'

aarch64-linux-gnu-gcc -I prefix/include "$root/tests/client/c_api_test.c" \
  -L prefix/lib -lverifyop -Wl,-rpath,"$PWD/prefix/lib" -o c_api_test
expect_output 0 "" "${arm64[@]}" ./c_api_test from-c

aarch64-linux-gnu-g++ -std=c++17 -static -I prefix/include "$root/examples/recorder/record.cc" -o record
"${arm64[@]}" ./record cases
expect_output 0 "Linux aarch64" env -u VERIFYOP_SERVER "$root/build/bin/verifyop" check cases
