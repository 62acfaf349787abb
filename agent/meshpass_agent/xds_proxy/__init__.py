"""Carries ADS between the proxy and discovery."""
