from stallwatch_cli.main import main

main()
