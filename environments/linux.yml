# What building and running add on Linux.
channels: [conda-forge, nodefaults]
dependencies:
  - binutils=2.46
  - gcc=16
  - gxx=16
  - gperftools=2.18
