"""Tests of the benchmark itself, which CTest runs."""
