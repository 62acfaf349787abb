"""Probes of the application, for the kubelet and for a VM's health reports."""
