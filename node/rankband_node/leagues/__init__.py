"""Leagues: giving players their seats, and their next divisions."""
