from rankband_ops.cli import main

main()
