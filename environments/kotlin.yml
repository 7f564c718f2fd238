# For ./dev lint and ./dev test-client, in an environment of its own.
channels: [conda-forge, nodefaults]
dependencies:
  - kotlin=2.3
  - ktlint=1.8
