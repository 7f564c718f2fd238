# For ./dev test.
channels: [conda-forge, nodefaults]
dependencies:
  - gtest=1.18
  - libcurl=8
  - pip
  - python=3.12
  - pip:
      - grafana-foundation-sdk==0.0.21
      - grpcio==1.*
      - kubernetes-validate==1.37.0
      - numpy==2.*
      - onnx==1.24.*
      - onnxruntime==1.*
      - protobuf==7.*
      - pytest==9.*
      - pyyaml==6.*
      - safetensors==0.*
