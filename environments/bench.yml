# For ./dev bench, in an environment of its own.
channels: [conda-forge, nodefaults]
dependencies:
  - numpy=2
  - pip
  - python=3.13
  - pytorch-cpu=2.14
  - pip:
      - grpcio==1.*
      - onnx==1.24.*
      - onnxruntime==1.*
      - polygraphy==0.53.*
      - protobuf==7.*
