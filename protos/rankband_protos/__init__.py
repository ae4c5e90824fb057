"""The `.proto` files and the modules that the build generates from them."""
