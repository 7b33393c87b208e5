"""The steps that the window, the command line and Python programs all call.

A step is a function whose arguments can be written as JSON, with a keyword `progress`, and which
returns an `Outcome`. This file imports none of them, so that each loads only what it needs.
"""
