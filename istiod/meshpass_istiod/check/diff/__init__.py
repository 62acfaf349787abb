"""What EnvoyFilters change in the configuration of one proxy."""
