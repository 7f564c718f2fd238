# Builds the wheels and the image for a version tag, and keeps them as artifacts of the run.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
      - run: ./dev wheel
      - name: Check the wheels in a new environment
        run: |
          .env/bin/python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install dist/*.whl
          "$RUNNER_TEMP/venv/bin/python" -c '
          import verifyop
          verifyop.assert_matches([0.0, 2.0], verifyop.Op("onnx", "Relu"), [[-1.0, 2.0]])'
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.runner }}
          path: dist/*.whl

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - run: docker build --tag verifyop --file deploy/Dockerfile .
      - run: docker save --output verifyop-image.tar verifyop
      - uses: actions/upload-artifact@v6
        with:
          name: image
          path: verifyop-image.tar
