# The headers of cuDNN's graph API, which NVIDIA publishes inside a wheel.
channels: [conda-forge, nodefaults]
dependencies:
  - pip
  - python=3.12
  - pip:
      - nvidia-cudnn-frontend==1.36.0
