"""Builds the wheels for Linux and Windows on one Debian computer, and tests them in emulators."""
