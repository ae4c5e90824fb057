"""`make bench-limits`: what each limit costs at a tenth and at the whole."""
