import sys

from harness import main
from nodes import collect_generators

from ggml_cases import attention, operators, quantized, recurrent
from ggml_cases.library import run_node

sys.exit(main(collect_generators(run_node, attention, operators, quantized, recurrent), 4000))
