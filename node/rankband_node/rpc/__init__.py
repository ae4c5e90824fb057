"""How a call reaches its handler, whichever connection it came on."""
