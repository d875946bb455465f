"""tctune's benchmark. docs/benchmark.md gives its method, and __main__.py its flow."""
