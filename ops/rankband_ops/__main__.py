from rankband_ops.command import main

main()
