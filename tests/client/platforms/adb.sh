#!/usr/bin/env bash
# The adb steps of docs/rigs/android.md, against a real adbd on this machine. Needs root, iproute2,
# and Debian 13's adb and adbd. adbd has no authentication, so it runs as nobody, in a network
# namespace that has only loopback.
if [[ ${1:-} != --in-namespace ]]; then exec unshare --net "$0" --in-namespace; fi
ip link set lo up
# shellcheck source=tests/client/platforms/common.sh
source "$(dirname "$0")/common.sh"

PATH=$root/build/bin:$PATH
export HOME=$PWD ADB_MDNS=0 ANDROID_SERIAL=127.0.0.1:5555
device=$PWD/device # In place of /data/local/tmp.
install -d -o nobody "$device"

cc -shared -fPIC "$root/tests/client/platforms/block_vsock.c" -o block_vsock.so
# The device's programs get the clients' default addresses.
setpriv --reuid nobody --regid nogroup --clear-groups \
  env -u VERIFYOP_SERVER "LD_PRELOAD=$PWD/block_vsock.so" adbd 2>adbd.log &
adbd_pid=$!
adb server nodaemon 2>adb.log &
adb_pid=$!
trap 'kill "$adb_pid" "$adbd_pid"; rm -rf "$scratch"' EXIT
until [[ $(ss -Hltn 'sport = 5037') && $(ss -Hltn 'sport = 5555') ]]; do
  kill -0 "$adb_pid"
  kill -0 "$adbd_pid"
  sleep 0.2
done
adb connect "$ANDROID_SERIAL"
adb wait-for-device
adb push "$root"/build/bin/{recorder_example,gtest_example,connection_probe_http} "$device" >/dev/null

adb shell "$device/recorder_example" "$device/cases"
adb pull "$device/cases" >/dev/null
expect_output 0 MATCH verifyop check cases --report report.html

adb reverse tcp:50080 "tcp:${http_address##*:}"
expect_output 0 MATCH adb shell "$device/connection_probe_http" 1000000

adb reverse tcp:50051 "tcp:${VERIFYOP_SERVER##*:}"
check_gtest_example adb shell "VERIFYOP_SAVE_DIR=$device/failures" "$device/gtest_example"
adb pull "$device/failures" >/dev/null
expect_output 1 "MISMATCH  " verifyop check failures

# sweep_on_device SCRIPT, which runs in each trial's directory on the device.
sweep_on_device() {
  VERIFYOP_REMOTE_DIR=$device verifyop sweep Identity --cases 4 \
    --run "$root/examples/sweep/adb.sh \"sh -c 'cd \\\$0 && $1'\""
}
expect_output 0 "4 passed" sweep_on_device "cp input_0.npy actual_0.npy"
expect_output 1 UNWRITTEN sweep_on_device true
expect_output 2 "4 declined" sweep_on_device "exit 77"
expect_output 0 "" test -z "$(find "$device" -name 'verifyop-trial-*')"
