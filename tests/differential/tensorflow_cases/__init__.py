"""Random TensorFlow operators, computed on the CPU. The TFLite cases also use `shared`."""
