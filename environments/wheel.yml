# For ./dev wheel.
channels: [conda-forge, nodefaults]
dependencies:
  - pip
  - python=3.12
  - wheel
