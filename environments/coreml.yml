# For ./dev differential, in an environment of its own. coremltools' tests compute many of their
# expected values with PyTorch.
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
      - coremltools==9.*
