"""Turns decisions into the status of objects, and writes it."""
