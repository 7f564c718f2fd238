# For ./dev kernels, in an environment of its own. tests/kernels/install.sh adds the ARM64 runtimes.
channels: [conda-forge, nodefaults]
dependencies:
  - pip
  - python=3.12
  - pip:
      - ai-edge-litert==2.*
      - huggingface_hub==2.*
      - MNN==3.*
      - ncnn==1.*
      - numpy==2.*
      - onnx==1.21.*
      - onnxruntime==1.*
      - safetensors==0.*
