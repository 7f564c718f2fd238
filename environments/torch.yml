# For the tests that run PyTorch, in an environment of its own.
channels: [conda-forge, nodefaults]
dependencies:
  - numpy=2
  - pip
  - python=3.13
  - pytorch-cpu=2.14
  - pip:
      - grpcio==1.*
      - protobuf==7.*
      - pytest==9.*
