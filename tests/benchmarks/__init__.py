"""Each feature timed on a small and a large input. Run by hand: python -m tests.benchmarks"""
