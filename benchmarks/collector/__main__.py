from benchmarks.collector.soak import main

main()
