#!/usr/bin/env bash
# install.sh PREFIX PYTHON: unpacks qemu, an ARM64 Python with the mobile runtimes, and Mesa's
# software Vulkan driver into PREFIX. It needs x86-64 Debian 12, and installs nothing on the system.
set -euo pipefail
prefix=$1
python=$2
script=$(realpath "$0")

cmp -s "$script" "$prefix/installed" && exit
mkdir -p "$prefix"
cd "$prefix"

# unpack_packages DIRECTORY ARCHITECTURE DPKG_STATUS PACKAGE...: unpacks the packages, and those of
# their dependencies that the file DPKG_STATUS does not list.
unpack_packages() {
  local state package
  state=$(mktemp -d)
  chmod go+x "$state" # For the user that apt downloads as.
  mkdir -p "$state"/{lists,archives}/partial "$1"
  cp "$3" "$state/status"
  local apt=(apt-get -qq -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "Dir::State=$state"
    -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" -o Debug::NoLocking=1)
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends --reinstall "${@:4}"
  for package in "$state"/archives/*.deb; do dpkg -x "$package" "$1"; done
  rm -r "$state"
}

unpack_packages host amd64 /var/lib/dpkg/status qemu-user-static mesa-vulkan-drivers libvulkan1
sed -i "s#\"/usr/lib#\"$PWD/host/usr/lib#" host/usr/share/vulkan/icd.d/lvp_icd.x86_64.json
unpack_packages arm64 arm64 /dev/null python3.11 libpython3.11 libstdc++6 libgomp1

"$python" -m pip install --quiet --root-user-action=ignore --no-compile --no-deps --upgrade \
  --target arm64/site --python-version 3.11 --implementation cp --only-binary=:all: \
  --platform=manylinux2014_aarch64 --platform=manylinux_2_{17,24,27,28,31,35}_aarch64 \
  'numpy==2.*' 'ncnn==1.*' 'MNN==3.*' 'ai-edge-litert==2.*' 'onnxruntime==1.*' \
  ml_dtypes flatbuffers typing_extensions backports.strenum

# ONNX Runtime crashes on the host's /proc/cpuinfo. qemu looks for files in its library prefix first.
mkdir -p arm64/proc
cat >arm64/proc/cpuinfo <<'TEXT'
processor	: 0
Features	: fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp
CPU implementer	: 0x41
CPU architecture: 8
CPU variant	: 0x3
CPU part	: 0xd0c
CPU revision	: 1

TEXT
cp "$script" installed
