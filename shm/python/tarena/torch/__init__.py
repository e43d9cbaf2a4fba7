"""Tensors, DTensors and state dicts, published in one sharding and read in any other."""
