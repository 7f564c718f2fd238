# For ./dev formats, in an environment of its own.
channels: [conda-forge, nodefaults]
dependencies:
  - numpy=2
  - pillow
  - pip
  - pytest
  - python=3.13
  - pytorch-cpu=2.14
  - scipy
  - pip:
      - ai-edge-litert==2.5.*
      - coremltools==9.*
