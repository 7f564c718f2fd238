# What building and running add on macOS.
channels: [conda-forge, nodefaults]
dependencies:
  - cctools
  - clang=22
  - clangxx=22
  - llvm-openmp=22
