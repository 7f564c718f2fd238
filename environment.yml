# What building and running need. ./dev installs this into .env with the compiler of
# environments/linux.yml or macos.yml, and adds the other files there when a command needs them.
name: verifyop
channels: [conda-forge, nodefaults]
dependencies:
  - cmake=4.4
  - ninja=1.13
  - cli11=2.7
  - cpp-httplib=0.43
  - flatbuffers=25.12
  - libabseil=20260526
  - libgrpc=1.83
  - libiconv=1.18
  - libonnx=1.22
  - libprotobuf=7.35
  - libzip=1.12
  - nlohmann_json=3.12
  - onednn=3.13.4=omp*
  - prometheus-cpp=1.3
  - re2
