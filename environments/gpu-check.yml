# For ./dev gpu-check, in an environment of its own. PyTorch's wheel for Linux includes CUDA.
channels: [conda-forge, nodefaults]
dependencies:
  - pip
  - python=3.13
  - pip:
      - expecttest==0.3.*
      - grpcio==1.*
      - numpy==2.*
      - protobuf==7.*
      - torch==2.*
