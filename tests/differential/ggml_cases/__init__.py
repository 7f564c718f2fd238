"""Random ggml operators, computed by the CPU back end in this environment's llama.cpp."""
