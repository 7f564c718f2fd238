# For ./dev models, in an environment of its own.
channels: [conda-forge, nodefaults]
dependencies:
  - pip
  - python=3.12
  - pip:
      - huggingface_hub==2.*
      - numpy==2.*
      - onnx==1.24.*
      - onnxruntime==1.*
      - polygraphy==0.53.*
      - safetensors==0.*
