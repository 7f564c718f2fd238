"""Random layers of Keras 3 and Keras 2, computed by TensorFlow on the CPU."""
