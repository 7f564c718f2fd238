#!/usr/bin/env bash
# pack.sh BUILD_DIRECTORY ARCHIVE: packs what run.sh needs into ARCHIVE, a .tar.xz file for a GPU
# host that has no checkout. That host provides the C library and NVIDIA's libraries.
set -euo pipefail
build_directory=$(realpath "$1")
archive=$(realpath "$2")
cd "$(dirname "$0")/../.."
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
target=$stage/verifyop-gpu-check

programs=("$build_directory"/bin/{verifyop,verifyop-server,gpu_engine_test,time_checks})
module=$build_directory/lib/libverifyop_cudnn.so
host_libraries='/lib((c|m|dl|rt|pthread|resolv|util)\.so|cuda|cudnn|cublas|nv)'
mkdir -p "$target"/build/{bin,lib}
cp "${programs[@]}" "$target/build/bin"
cp "$module" "$target/build/lib"
ldd "${programs[@]}" "$module" | sed -n 's/^.* => \(\/.*\) (0x.*$/\1/p' | grep -Ev "$host_libraries" |
  sort -u | xargs -d '\n' cp -Ln -t "$target/build/lib"
strip --strip-unneeded "$target"/build/*/*
cp -R --parents client/python/verifyop docs/support.md examples/cases tests/{bench,gpu} "$target"
tar -C "$stage" -c verifyop-gpu-check | xz -T0 -1 >"$archive"
