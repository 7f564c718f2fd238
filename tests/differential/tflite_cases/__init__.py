"""Random TFLite builtins, computed by LiteRT's XNNPACK, optimised and reference kernels."""

import sys
from pathlib import Path

# The example adapter already converts attributes to the schema's options.
sys.path.append(str(Path(__file__).parents[3] / "examples" / "sweep"))
