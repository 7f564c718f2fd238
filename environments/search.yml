# For ./dev search, in an environment of its own.
channels: [conda-forge, nodefaults]
dependencies:
  - pip
  - python=3.12
  - pip:
      - ai-edge-litert==2.5.*
      - grpcio==1.*
      - huggingface_hub==2.*
      - numpy==2.*
      - onnx==1.24.*
      - onnx_graphsurgeon==0.6.*
      - onnxruntime==1.*
      - polygraphy==0.53.*
      - protobuf==7.*
      - safetensors==0.*
      - sympy==1.*
