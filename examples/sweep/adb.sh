#!/bin/sh
# Runs one trial on an Android device: pushes its directory, runs an adapter, pulls the outputs.
#
#   adb.sh 'COMMAND ON THE DEVICE' DIRECTORY
#
# ANDROID_SERIAL selects the device. An adb failure ends the sweep and is not reported as a kernel
# fault.

set -u
harness_failed=125
remote=${VERIFYOP_REMOTE_DIR:-/data/local/tmp}/verifyop-trial-$$

adb push "$2" "$remote" >/dev/null || exit $harness_failed
adb shell "$1 '$remote'"
status=$?
if [ $status = 0 ]; then
  for file in "$2"/actual_*.npy; do
    adb pull "$remote/${file##*/}" "$file" >/dev/null || exit $harness_failed
  done
fi
adb shell "rm -r '$remote'" || exit $harness_failed
exit $status
