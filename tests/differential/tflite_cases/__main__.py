import sys

from harness import main
from nodes import collect_generators
from tensorflow_cases import shared

from tflite_cases import recurrent, tflite_specific
from tflite_cases.builtins import run_node

sys.exit(main(collect_generators(run_node, tflite_specific, recurrent, shared), 3000))
