"""Differential tests against MLX on the CPU."""
