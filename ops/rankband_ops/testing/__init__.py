"""A throwaway server with a movable clock, for the tests of programs that use rankband."""

from rankband_ops.testing.server import Server

__all__ = ["Server"]
