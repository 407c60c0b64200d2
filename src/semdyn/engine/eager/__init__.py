"""The torch back end. It trains the runs of a batch together, on a CPU or a GPU."""
