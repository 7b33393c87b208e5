"""Generated scans for the demos and the tests."""
