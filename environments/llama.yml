# llama.cpp and its ggml, in an environment of their own. conda-forge's predate ggml 1.0, so pip
# builds the copy in llama-cpp-python's sources, and installs its headers and libraries here.
channels: [conda-forge, nodefaults]
dependencies:
  - pip
  - python=3.12
  - pip:
      - --config-settings=cmake.define.CMAKE_INSTALL_LIBDIR=lib
      - --config-settings=cmake.define.CMAKE_INSTALL_RPATH=$ORIGIN
      - --config-settings=cmake.define.LLAMA_BUILD_APP=OFF
      - --config-settings=cmake.define.LLAMA_BUILD_COMMON=OFF
      - --config-settings=cmake.source-dir=vendor/llama.cpp
      - --config-settings=experimental=true
      - --config-settings=wheel.install-dir=/data
      - gguf==0.*
      - huggingface_hub==2.*
      - llama-cpp-python==0.3.38
      - ml_dtypes==0.*
      - numpy==2.*
      - safetensors==0.*
