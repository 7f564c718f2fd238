"""Random MIL operators. coremltools infers their values if it can, otherwise their shapes."""
