"""Pure functions from frozen inputs to Envoy's resources."""
