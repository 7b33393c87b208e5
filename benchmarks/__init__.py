"""Speed, memory and accuracy targets. `python -m benchmarks [NAME]` runs all of them, or one."""
