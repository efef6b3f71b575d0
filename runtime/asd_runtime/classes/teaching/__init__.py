"""Fitting a column to a few example boxes, with numpy alone."""
