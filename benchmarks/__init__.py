"""Speed and accuracy beside peers, in one run. `python -m benchmarks --help` lists the benchmarks."""
