"""Reads at one cut: ranks, pages, caches, histograms and watchers."""
