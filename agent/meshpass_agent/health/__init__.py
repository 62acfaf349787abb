"""Probes of the application, for the kubelet and for a VM's health reports.

`prober` runs one probe, and `checker` repeats a VM's probe for discovery.
"""
