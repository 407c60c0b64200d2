"""The torch back end. The runs of a batch train side by side, on a CPU or on CUDA."""
