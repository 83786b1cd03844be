"""Builds C programs with `cc` and with clang alone, and runs both."""
