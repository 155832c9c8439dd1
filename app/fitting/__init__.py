"""Fits a request to what one model accepts. No I/O, and no argument is changed but `adjustments`."""
