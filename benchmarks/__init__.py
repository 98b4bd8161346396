"""What `make bench` measures. Run one from the root of the checkout: `python3 -m benchmarks.speed PROGRAM`."""
