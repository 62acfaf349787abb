"""Checks Kubernetes' own objects: how pods would be injected and captured, what a gateway's
service account may read, and the labels and annotations that are not supported.
"""
