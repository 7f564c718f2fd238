# For ./dev adapters, in an environment of its own.
channels: [conda-forge, nodefaults]
dependencies:
  - nlohmann_json=3.12
  - onnxruntime-cpp=1.24.2=*cpu
  - pip
  - python=3.12
  - pip:
      - ai-edge-litert==2.5.*
