"""What Meshpass costs, beside Istio in the same run: see docs/performance.md."""
