# For ./dev test-browser, which also needs Chromium.
channels: [conda-forge, nodefaults]
dependencies:
  - pip
  - python=3.12
  - pip:
      - playwright==1.*
