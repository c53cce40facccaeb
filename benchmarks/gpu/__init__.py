"""`make gpu-check`: every shipped network on a GPU, timed and compared with fp32 on the CPU."""
