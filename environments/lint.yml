# For ./dev lint and ./dev format.
channels: [conda-forge, nodefaults]
dependencies:
  - actionlint=1.7
  - buf=1.66
  - clang-22=22.1.0
  - clang-tools=22.1.0
  - ruff=0.16
  - shellcheck=0.11
  - pip
  - python=3.12
  - pip:
      - hatchling==1.*
      - mypy==2.5.*
      - types-grpcio
      - types-protobuf
      - ziglang==0.17.*
