# The tools that the tests of deploy/ run, on x86-64 Linux.
channels: [conda-forge, nodefaults]
dependencies:
  - docker-compose=5.5
  - kustomize=5.8
  - nginx=1.31
  - prometheus=2.34
