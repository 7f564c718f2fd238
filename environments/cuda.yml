# The GPU module's libraries. The solver picks the CUDA version that the driver can run.
channels: [conda-forge, nodefaults]
dependencies:
  - cuda-version>=12.9,<14
  - cuda-cccl
  - cuda-crt
  - cuda-cudart-dev
  - cuda-nvrtc-dev
  - libcublas-dev
  - libcudnn-dev=9.20
