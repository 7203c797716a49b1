"""The language model: llama.cpp's bindings, and the trajectory that it reads and writes."""
