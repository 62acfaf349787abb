"""Services and workloads as discovery sees them, whatever their source."""
