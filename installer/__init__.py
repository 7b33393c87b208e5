"""Builds and checks the installers. It runs on Debian; see docs/install.md."""
