# For ./dev test-kubernetes.
channels: [conda-forge, nodefaults]
dependencies:
  - etcd=3.4
  - kubernetes-client=1.34
  - kubernetes-server=1.34
