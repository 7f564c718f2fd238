# omp.h for Clang, which conda-forge packages separately. It has an environment of its own, because
# the programs link GCC's OpenMP.
channels: [conda-forge, nodefaults]
dependencies:
  - llvm-openmp=22
