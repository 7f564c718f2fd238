# For ./dev differential, in an environment of its own.
channels: [conda-forge, nodefaults]
dependencies:
  - pip
  - python=3.12
  - pip:
      - ai-edge-litert==2.5.*
      - keras==3.16.*
      - mlx[cpu]==0.32.*
      - numpy==2.3.*
      - tensorflow==2.22.*
      - tf-keras==2.22.*
